// Eight ops without a fault that have only a GPU kernel. The kernel needs no CUDA to compile.
// The project must set cuda.enabled, or verification asks for CPU kernels.
#include "corpus.h"

static void Forward(Context* c) { c->set_output(0, c->input(0)); }

#define GPU_ONLY(op)                       \
  UNARY_OP(op).SetShapeFn(UnchangedShape); \
  REGISTER_KERNEL_BUILDER(Name(#op).Device(DEVICE_GPU), Kernel<Forward>)

GPU_ONLY(GpuOnlyA);
GPU_ONLY(GpuOnlyB);
GPU_ONLY(GpuOnlyC);
GPU_ONLY(GpuOnlyD);
GPU_ONLY(GpuOnlyE);
GPU_ONLY(GpuOnlyF);
GPU_ONLY(GpuOnlyG);
GPU_ONLY(GpuOnlyH);
