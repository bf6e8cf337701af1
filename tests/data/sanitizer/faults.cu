// Small faults, one per mode, that the faults-*.log files were recorded from.
#include <cstdio>
#include <string>

namespace demo {
template <class T, int N>
struct Tile { T values[N]; };

template <class Storage>
__global__ void racy(int* out) {
  __shared__ Storage tile;
  tile.values[0] = threadIdx.x / 32;
  out[threadIdx.x] = tile.values[threadIdx.x % 2];
}
}  // namespace demo

__global__ void bad_mask(int* out) {
  if (threadIdx.x < 17) __syncwarp(0xffff);
  out[threadIdx.x] = 1;
}

__global__ void misaligned(int* out) { *(int*)((char*)out + 1) = 1; }
__global__ void half_used(int* out) { out[threadIdx.x] = 1; }

int main(int, char** argv) {
  const std::string mode = argv[1];
  int* out;
  cudaMalloc(&out, 1024);
  if (mode == "race") demo::racy<demo::Tile<int, 2>><<<1, 64>>>(out);
  if (mode == "mask") bad_mask<<<1, 32>>>(out);
  if (mode == "misaligned") misaligned<<<1, 1>>>(out);
  if (mode == "unused") half_used<<<1, 32>>>(out);
  if (mode == "api") cudaFree(out + 1);
  int host[256];
  if (mode == "copy") cudaMemcpy(host, out, 1024, cudaMemcpyDeviceToHost);
  cudaDeviceSynchronize();
  if (mode != "leak") cudaFree(out);
  std::printf("%s PASS\n", argv[1]);
}
