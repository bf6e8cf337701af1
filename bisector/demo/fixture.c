/* Four threads take the maximum of each tile, and every result is checked. */
#include <pthread.h>
#include <stdio.h>

#define THREADS 4
#define TILES 200

int block_max(int thread, int value);

static int maxima[THREADS][TILES];

static void *work(void *argument) {
  int thread = *(int *)argument;
  for (int tile = 0; tile < TILES; tile++) maxima[thread][tile] = block_max(thread, 10 * tile + thread);
  return NULL;
}

int main(void) {
  pthread_t threads[THREADS];
  int numbers[THREADS], mismatches = 0;
  for (int t = 0; t < THREADS; t++) {
    numbers[t] = t;
    pthread_create(&threads[t], NULL, work, &numbers[t]);
  }
  for (int t = 0; t < THREADS; t++) pthread_join(threads[t], NULL);

  for (int t = 0; t < THREADS; t++) {
    for (int tile = 0; tile < TILES; tile++) {
      int actual = maxima[t][tile], expected = 10 * tile + THREADS - 1;
      if (actual != expected && mismatches++ == 0) {
        printf("block-max tile=%d actual=%d expected=%d\n", tile, actual, expected);
      }
    }
  }
  printf("block-max tiles=%d mismatches=%d %s\n", TILES, mismatches, mismatches ? "FAIL" : "PASS");
  return mismatches != 0;
}
