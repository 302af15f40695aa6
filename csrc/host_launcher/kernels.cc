// The CUDA kernels' source, compiled as plain C++.
#include "csrc/cuda/claims.cu"
#include "csrc/cuda/counting_sort.cu"
#include "csrc/cuda/gather.cu"
#include "csrc/cuda/order.cu"
#include "csrc/cuda/probe.cu"
#include "csrc/cuda/runs.cu"
#include "csrc/cuda/scatter.cu"
