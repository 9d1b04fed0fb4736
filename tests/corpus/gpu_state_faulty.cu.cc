// Faults in the GPU kernels of ops with state. Each op's CPU kernel is healthy, and its comment
// starts with the code of the finding that it must draw.
#include "gpu_state.h"

OPENER(TotalsOpen);
ON_CPU(TotalsOpen, Kernel<OpenTotals>);
WITH_HANDLE_ON_GPU(TotalsOpen, Kernel<OpenTotals>);

// result-differs: the GPU kernel doubles the totals.
READER(ReadsDouble);
ON_CPU(ReadsDouble, Kernel<ReadTotals<>>);
WITH_HANDLE_ON_GPU(ReadsDouble, Kernel<ReadTotals<1>>);

// input-modified: the GPU kernel writes into a buffer that an earlier read shares.
ADDER(AddsInPlace);
ON_CPU(AddsInPlace, Kernel<AddToVariable<>>);
WITH_HANDLE_ON_GPU(AddsInPlace, Kernel<AddToVariable<true>>);

// result-differs: the GPU kernel draws the same numbers in every call.
NOISE(SameNoise);
ON_CPU(SameNoise, NoiseKernel<>);
ON_GPU(SameNoise, NoiseKernel<false>);
