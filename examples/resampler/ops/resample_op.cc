#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

using tensorflow::shape_inference::InferenceContext;
using tensorflow::shape_inference::ShapeHandle;

// Output pixel (x, y) of image n is that image at transformation[n] * (x, y, 1).
REGISTER_OP("Resample")
    .Input("input_image: T")         // [batch, height, width, channels]
    .Input("transformation: float")  // [batch, 2, 3]
    .Input("output_size: int32")     // (height, width)
    .Output("output_image: float")
    .Attr("T: {float, int32}")
    .SetShapeFn([](InferenceContext* c) {
      ShapeHandle image, size;
      TF_RETURN_IF_ERROR(c->WithRank(c->input(0), 4, &image));
      TF_RETURN_IF_ERROR(c->MakeShapeFromShapeTensor(2, &size));
      TF_RETURN_IF_ERROR(c->WithRank(size, 2, &size));
      c->set_output(
          0, c->MakeShape({c->Dim(image, 0), c->Dim(size, 0), c->Dim(size, 1), c->Dim(image, 3)}));
      return absl::OkStatus();
    });
