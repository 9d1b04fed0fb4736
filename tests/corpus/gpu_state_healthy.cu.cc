// GPU kernels with state, resources and variants, and without a fault. None may draw a finding.
#include "gpu_state.h"
#include "tensorflow/core/framework/variant.h"
#include "tensorflow/core/framework/variant_encode_decode.h"

OPENER(TotalsOpen);
ON_CPU(TotalsOpen, Kernel<OpenTotals>);
WITH_HANDLE_ON_GPU(TotalsOpen, Kernel<OpenTotals>);

ADDER(TotalsAdd);
ON_CPU(TotalsAdd, Kernel<AddToTotals>);
WITH_HANDLE_ON_GPU(TotalsAdd, Kernel<AddToTotals>);

READER(TotalsRead);
ON_CPU(TotalsRead, Kernel<ReadTotals<>>);
WITH_HANDLE_ON_GPU(TotalsRead, Kernel<ReadTotals<>>);

ADDER(VariableAdd);
ON_CPU(VariableAdd, Kernel<AddToVariable<>>);
WITH_HANDLE_ON_GPU(VariableAdd, Kernel<AddToVariable<>>);

// It has no CPU kernel.
ADDER(VariableAddOnGpu);
WITH_HANDLE_ON_GPU(VariableAddOnGpu, Kernel<AddToVariable<>>);

NOISE(Noisy);
ON_CPU(Noisy, NoiseKernel<>);
ON_GPU(Noisy, NoiseKernel<>);

// A variant that holds a tensor of its device, as TensorFlow's lists do.
struct Parcel {
  std::string TypeName() const { return "Parcel"; }
  void Encode(VariantTensorData* data) const { *data->add_tensors() = content; }
  bool Decode(const VariantTensorData& data) { return false; }
  Tensor content;
};

void Wrap(Context* c) {
  REQUIRE(Rank(c, 0) == 1, "x must be a vector");
  AllocatorAttributes on_host;
  on_host.set_on_host(true);
  Tensor* parcel;
  OP_REQUIRES_OK(c, c->allocate_output(0, {}, &parcel, on_host));
  parcel->scalar<Variant>()() = Parcel{c->input(0)};
}
REGISTER_OP("Wrapped").Input("x: float").Output("parcel: variant").SetShapeFn(ScalarShape);
ON_CPU(Wrapped, Kernel<Wrap>);
ON_GPU(Wrapped, Kernel<Wrap>);

void Unwrap(Context* c) {
  REQUIRE(Rank(c, 0) == 0, "the parcel must be a scalar");
  const auto* parcel = Flat<Variant>(c, 0)(0).get<Parcel>();
  REQUIRE(parcel != nullptr, "the variant is not a parcel");
  OUTPUT(float, y, 0, parcel->content.shape());
  Copy(c, parcel->content, y_tensor);
}
REGISTER_OP("Unwrapped").Input("parcel: variant").Output("y: float").SetShapeFn(AnyVector);
ON_CPU(Unwrapped, Kernel<Unwrap>);
ON_GPU(Unwrapped, Kernel<Unwrap>);
