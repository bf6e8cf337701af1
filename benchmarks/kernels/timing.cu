// Two kernels whose results depend on timing. -DKERNEL=name chooses one.
#include "check.h"

constexpr int kBlocks = 512, kThreads = 256;

__device__ int slow_one(int steps) {
  float value = 1;
  for (int i = 0; i < steps; ++i) value = __fdividef(value + i, i + 1);
  return value > 0.5f;
}

// Lacks a barrier. Some warps have more work than others, so it fails without any delays.
__global__ void racy(int* out, int*) {
  __shared__ int tile[kThreads];
  tile[threadIdx.x] = 0;
  __syncthreads();
  tile[threadIdx.x] = slow_one((threadIdx.x / 32 + blockIdx.x) % 3);
  // The patch goes here.
  out[blockIdx.x * kThreads + threadIdx.x] = ((volatile int*)tile)[kThreads - 1 - threadIdx.x];
}

// Correct, but it gives up if another warp's flag takes longer than about 100 microseconds.
__global__ void impatient(int* out, int* flags) {
  volatile int* flag = flags + blockIdx.x;
  __syncthreads();
  if (threadIdx.x == 0) *flag = 1;
  bool is_in_time = true;
  for (const long long start = clock64(); threadIdx.x >= 32 && !*flag && is_in_time;)
    is_in_time = clock64() - start < 200000 || *flag;
#if TRAPS
  if (!is_in_time) __trap();
#endif
  out[blockIdx.x * kThreads + threadIdx.x] = is_in_time;
}

int launch() {
  int* out = zeros<int>(kBlocks * kThreads);
  KERNEL<<<kBlocks, kThreads>>>(out, zeros<int>(kBlocks));
  return mismatches(out, kBlocks * kThreads, [](int) { return 1; });
}
