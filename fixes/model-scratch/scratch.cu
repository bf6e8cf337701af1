// A model of one mechanism: a block-wide maximum whose shared scratch is reused by the next
// reduction while slower warps still read it. This is not CUTLASS's Example 93.
//
// Exit codes: 0 all cases pass, 1 wrong values, 2 could not test.

#include <algorithm>
#include <cstdio>
#include <vector>

constexpr int kWarps = 4, kThreads = 32 * kWarps;

__host__ __device__ int score(int tile, int thread) { return tile * 1000 + (thread * 37 + tile) % 101; }

__device__ int block_max(int value, int* partials) {
  value = __reduce_max_sync(~0u, value);
  if (threadIdx.x % 32 == 0) partials[threadIdx.x / 32] = value;
  __syncthreads();
  for (int warp = 0; warp < kWarps; ++warp) value = max(value, partials[warp]);
  return value;
}

__global__ void tile_maxima(int* maxima, int tiles) {
  __shared__ int partials[kWarps];
  for (int tile = 0; tile < tiles; ++tile) {
    maxima[tile * kThreads + threadIdx.x] = block_max(score(tile, threadIdx.x), partials);
  }
}

int check(const char* name, int tiles) {
  std::vector<int> maxima(tiles * kThreads);
  const size_t bytes = maxima.size() * sizeof(int);
  int* on_device;
  cudaError_t status = cudaMalloc(&on_device, bytes);
  if (status == cudaSuccess) {
    tile_maxima<<<1, kThreads>>>(on_device, tiles);
    status = cudaGetLastError();
  }
  if (status == cudaSuccess) status = cudaMemcpy(maxima.data(), on_device, bytes, cudaMemcpyDeviceToHost);
  if (status != cudaSuccess) {
    std::fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
    std::exit(2);
  }
  cudaFree(on_device);

  int mismatches = 0;
  for (int tile = 0; tile < tiles; ++tile) {
    int expected = 0;
    for (int thread = 0; thread < kThreads; ++thread) expected = std::max(expected, score(tile, thread));
    for (int thread = 0; thread < kThreads; ++thread) {
      const int actual = maxima[tile * kThreads + thread];
      if (actual != expected && mismatches++ == 0) {
        std::printf("%s tile=%d thread=%d actual=%d expected=%d\n", name, tile, thread, actual, expected);
      }
    }
  }
  std::printf("%s tiles=%d mismatches=%d %s\n", name, tiles, mismatches, mismatches ? "FAIL" : "PASS");
  return mismatches;
}

int main() {
  int mismatches = check("one-tile", 1);
  mismatches += check("eight-tiles", 8);
  mismatches += check("many-tiles", 64);
  return mismatches ? 1 : 0;
}
