"""How long `check` takes against one `import tensorflow`, and how it grows with the ops."""

from functools import partial

from benchmarks.measure import in_turn, opbuild, user_project
from support import corpus
from support.toolbox import NEW, call

FEW = 10
MANY = 100
# Every op has two inputs, two types, a parallel kernel and a gradient.
SOURCE = f"""
#include "{corpus.FOLDER}/corpus.h"

template <typename T>
void Multiply(Context* c) {{
  REQUIRE(Shape(c, 0) == Shape(c, 1), "a and b must have the same shape");
  OUTPUT(T, y, 0, Shape(c, 0));
  const auto a = Flat<T>(c, 0), b = Flat<T>(c, 1);
  InParallel(c, y.size(), [&](int64 begin, int64 end) {{
    for (int64 i = begin; i < end; ++i) y(i) = a(i) * b(i);
  }});
}}

#define PRODUCT(op)                                                                    \\
  REGISTER_OP(#op).Input("a: T").Input("b: T").Output("y: T").Attr("T: {{float, double}}") \\
      .SetShapeFn(UnchangedShape);                                                     \\
  TYPED_KERNEL(op, float, Multiply<float>);                                            \\
  TYPED_KERNEL(op, double, Multiply<double>);
"""
GRADIENTS = """
import tensorflow as tf

for number in range({count}):
    register = tf.RegisterGradient("Product%d" % number)
    register(lambda op, upstream: (upstream * op.inputs[1], upstream * op.inputs[0]))
"""


def run(base, runs):
    """Print the time of a whole `opbuild check` in which only the check is stale."""
    few, many = _built_project(base, FEW), _built_project(base, MANY)
    times = in_turn(
        runs,
        importing=partial(call, NEW.python, "-c", "import tensorflow"),
        few=partial(_check_again, few),
        many=partial(_check_again, many),
    )
    print(f"import tensorflow {times['importing']:6.2f} s")
    for count, name in ((FEW, "few"), (MANY, "many")):
        print(
            f"{count:>3} ops {times[name]:15.2f} s  {times[name] / times['importing']:.1f} imports"
        )
    print(f"{times['many'] / times['few']:.1f}x the time for {MANY // FEW}x the ops", flush=True)


def _built_project(base, count):
    project = user_project(base, f"project-{count}")
    project.write("ops.cc", SOURCE + "".join(f"PRODUCT(Product{n})\n" for n in range(count)))
    project.write("gradients.py", GRADIENTS.format(count=count))
    project.configure(NEW, '[ops.Products]\nsources = ["ops.cc"]\ngradient = "gradients.py"\n')
    opbuild(project, "all")
    return project


def _check_again(project):
    with (project.root / "gradients.py").open("a") as gradients:
        gradients.write("\n")
    assert "check:Products       ran" in opbuild(project, "check")
