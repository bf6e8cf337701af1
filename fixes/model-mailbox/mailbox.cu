// A model of one mechanism: the blocks of a cluster post values into each other's shared memory,
// and each clears its own mailboxes after the start-up sync, when a post may already have arrived.
// This is not CUTLASS's Example 93.
//
// Exit codes: 0 all cases pass, 1 wrong values, 2 could not test.

#include <cooperative_groups.h>

#include <cstdio>
#include <vector>

constexpr int kBlocks = 8, kThreads = 128, kClusters = 4;

__host__ __device__ int contribution(int producer, int thread) { return 1 + producer + thread % 3; }

__global__ void __cluster_dims__(kBlocks, 1, 1) exchange(int* sums, int producers) {
  __shared__ int mailboxes[kBlocks][kThreads];
  auto cluster = cooperative_groups::this_cluster();
  const int rank = cluster.block_rank(), thread = threadIdx.x;

  cluster.sync();
  for (int sender = 0; sender < kBlocks; ++sender) mailboxes[sender][thread] = 0;
  __syncthreads();

  if (rank < producers) {
    for (int receiver = 0; receiver < kBlocks; ++receiver) {
      *cluster.map_shared_rank(&mailboxes[rank][thread], receiver) = contribution(rank, thread);
    }
  }
  cluster.sync();

  int sum = 0;
  for (int sender = 0; sender < kBlocks; ++sender) sum += mailboxes[sender][thread];
  sums[blockIdx.x * kThreads + thread] = sum;
}

int check(const char* name, int producers) {
  std::vector<int> sums(kClusters * kBlocks * kThreads);
  const size_t bytes = sums.size() * sizeof(int);
  int* on_device;
  cudaError_t status = cudaMalloc(&on_device, bytes);
  if (status == cudaSuccess) {
    exchange<<<kClusters * kBlocks, kThreads>>>(on_device, producers);
    status = cudaGetLastError();
  }
  if (status == cudaSuccess) status = cudaMemcpy(sums.data(), on_device, bytes, cudaMemcpyDeviceToHost);
  if (status != cudaSuccess) {
    std::fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
    std::exit(2);
  }
  cudaFree(on_device);

  int mismatches = 0;
  for (int i = 0; i < int(sums.size()); ++i) {
    int expected = 0;
    for (int producer = 0; producer < producers; ++producer) expected += contribution(producer, i % kThreads);
    if (sums[i] != expected && mismatches++ == 0) {
      std::printf("%s block=%d actual=%d expected=%d\n", name, i / kThreads, sums[i], expected);
    }
  }
  std::printf("%s producers=%d mismatches=%d %s\n", name, producers, mismatches, mismatches ? "FAIL" : "PASS");
  return mismatches;
}

int main() {
  int mismatches = check("all-active", kBlocks);
  mismatches += check("five-active", 5);
  mismatches += check("none-active", 0);
  return mismatches ? 1 : 0;
}
