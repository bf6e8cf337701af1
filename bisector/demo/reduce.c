/* A maximum across threads, computed as a GPU block would: through shared scratch. */
#include <pthread.h>

#define REVISION 0
#define THREADS 4

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t all_here = PTHREAD_COND_INITIALIZER;
static int waiting, generation;
static volatile int scratch[THREADS];

static void barrier_wait(void) {
  pthread_mutex_lock(&mutex);
  int mine = generation;
  if (++waiting == THREADS) {
    waiting = 0;
    generation++;
    pthread_cond_broadcast(&all_here);
  }
  while (mine == generation) pthread_cond_wait(&all_here, &mutex);
  pthread_mutex_unlock(&mutex);
}

int block_max(int thread, int value) {
  scratch[thread] = value;
  barrier_wait();
  for (int other = 0; other < THREADS; other++) {
    int theirs = scratch[other];
    if (theirs > value) value = theirs;
  }
  barrier_wait();  /* everyone has read the scratch before anyone reuses it */
  return value;
}
