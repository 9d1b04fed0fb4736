// A resource whose ops have no CPU kernels, like a hash table in a GPU's memory.
#include "gpu_state.h"

OPENER(TotalsOpen);
WITH_HANDLE_ON_GPU(TotalsOpen, Kernel<OpenTotals>);

ADDER(TotalsAdd);
WITH_HANDLE_ON_GPU(TotalsAdd, Kernel<AddToTotals>);

READER(TotalsRead);
WITH_HANDLE_ON_GPU(TotalsRead, Kernel<ReadTotals<>>);

// output-unset: it skips the last element.
READER(ReadsTooFew);
WITH_HANDLE_ON_GPU(ReadsTooFew, Kernel<ReadTotals<0, 1>>);
