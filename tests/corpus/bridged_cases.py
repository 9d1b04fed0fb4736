"""What the ops of bridged.cc must do under XLA. One process runs every case, and prints JSON.

A case passes if it returns. Its entry in the JSON is then null, and otherwise a traceback.
"""

import json
import sys
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import tensorflow as tf

# XLA reads its registry at its first compile. A library that is imported later must work too.
tf.function(tf.negative, jit_compile=True)(1.0)

import bridged as ops  # noqa: E402

X = tf.constant([1.0, -2.0, 3.0])


def compiled(function, **options):
    return tf.function(function, jit_compile=True, autograph=False, **options)


def assert_agrees(function, *inputs):
    got, expected = compiled(function)(*inputs), function(*inputs)
    for one, other in zip(tf.nest.flatten(got), tf.nest.flatten(expected), strict=True):
        assert one.dtype == other.dtype
        np.testing.assert_array_equal(one, other)


@contextmanager
def fails(words, kind=tf.errors.OpError):
    try:
        yield
    except kind as error:
        assert words in error.message, error.message
    else:
        raise AssertionError("The call did not fail.")


def case_every_type_that_has_a_kernel():
    for dtype in (tf.float32, tf.half, tf.bfloat16, tf.int32, tf.complex64):
        assert_agrees(lambda x: ops.times(x, factor=3), tf.cast(X, dtype))


def case_a_type_without_a_kernel_is_refused():
    with fails("No registered 'Times' OpKernel for CPU"):
        compiled(ops.times)(tf.cast(X, tf.double))


def case_scalars_and_empty_tensors():
    for shape in ([], [0], [2, 0, 3]):
        assert_agrees(ops.times, tf.ones(shape))


def case_lists_and_several_outputs():
    assert_agrees(lambda *xs: ops.reversed([*xs, xs[0]]), X, tf.eye(2), tf.constant(5.0))


def case_operands_in_another_layout():
    x = tf.reshape(tf.range(24.0), [2, 3, 4])
    assert_agrees(lambda x: tf.transpose(ops.running_sum(tf.transpose(x, [2, 0, 1]))), x)
    assert_agrees(lambda x: ops.running_sum(tf.transpose(x[0] @ tf.transpose(x[1, :2]))), x)


def case_a_size_from_a_constant_an_argument_or_a_shape():
    one = tf.constant(1.5)
    assert_agrees(lambda x: ops.repeated(x, [2, 3]), one)
    assert_agrees(lambda x, like: ops.repeated(x, tf.shape(like) + 1), one, tf.eye(2))
    function = compiled(ops.repeated)
    assert [function(one, tf.constant([n])).shape for n in (2, 5)] == [[2], [5]]


def case_a_size_that_matters_only_with_certain_attributes_and_ranks():
    function = compiled(lambda x, size: ops.canvas(x, size, strides=[1] * 5, channels=3))
    assert function(tf.eye(2), tf.constant([7])).shape == [7]


def case_a_size_from_the_data_is_refused():
    with fails("depends on its input size, which is not a constant"):
        compiled(lambda x: ops.repeated(x[0], [ops.count_calls(x)]))(X)
    with fails("Positives cannot run under XLA, because its shape function does not give"):
        compiled(ops.positives)(X)


def case_an_input_that_is_only_checked_need_not_be_a_constant():
    index = tf.Variable(2.0)  # XLA for a GPU cannot read an int32 variable.
    assert compiled(lambda x: ops.pick(x, ops.times(tf.cast(index, tf.int32), factor=1)))(X) == 3


def case_a_padded_input_is_refused():
    with fails("the size of its input x depends on the data"):
        compiled(lambda x: ops.running_sum(tf.boolean_mask(x, x > 0)))(X)


def case_a_string_is_refused():
    with fails("DT_STRING"), tf.device("CPU"):
        compiled(ops.length)(tf.constant("text"))


def case_the_kernels_own_errors_arrive():
    with fails("no element 7", tf.errors.OutOfRangeError):
        compiled(ops.pick)(X, tf.constant(7))
    with fails("factor must not be 0"):
        compiled(lambda x: ops.times(x, factor=0))(X)


def case_an_output_of_another_shape_is_an_error():
    for extra, size in ((100_000, 100_003), (-1, 2)):
        with fails(f"output y is float[{size}], but the op's definition and shape function give"):
            compiled(lambda x, extra=extra: ops.longer(x, extra=extra))(X)


def case_an_unset_output_is_an_error():
    with fails("did not set its output y"):
        compiled(ops.forgets)(X)


def case_an_input_is_not_overwritten():
    def uses_it_again(x):
        doubled = x * 2
        return ops.negated_in_place(doubled) * 10 + doubled, ops.negated_in_place(x)

    x = tf.range(1000.0)
    assert_agrees(uses_it_again, x)
    np.testing.assert_array_equal(x, np.arange(1000))


def case_outputs_that_the_kernel_swaps():
    assert_agrees(ops.swapped, tf.range(1000.0))


def case_large_tensors_are_not_copied():
    with tf.device("CPU"):
        x = tf.range(2.0**20)
        y, (input_address, output_address) = compiled(ops.addresses)(x)
    assert input_address == ops.addresses(x).at[0]
    assert output_address == ops.addresses(y).at[0]


def case_small_buffers_are_aligned_for_eigen():
    def chain(x):
        for size in range(7, 0, -1):
            x = ops.times(x[:size] + tf.reduce_sum(ops.running_sum(x[1:])))
        return x

    assert_agrees(chain, tf.range(8.0))


def case_a_kernel_that_keeps_its_input_is_refused():
    # On a GPU, a CPU kernel gets a copy, which it may keep.
    with fails("its kernel keeps its input x after the call"), tf.device("CPU"):
        compiled(ops.keeps_input)(X)


def case_an_asynchronous_kernel():
    for _ in range(3):
        assert_agrees(lambda x: ops.later(ops.later(x)), X)


def case_parallel_calls_that_wait_for_their_shards():
    function = compiled(lambda x: [ops.sharded(x + shift) for shift in range(16)])
    x = tf.range(50_000.0)
    with ThreadPoolExecutor(4) as pool:
        for results in pool.map(function, [x] * 8):
            np.testing.assert_array_equal(results[15], ops.sharded(x + 15))


def case_a_stateful_op_is_not_merged():
    with tf.device("CPU"):
        first, second = compiled(lambda x: (ops.addresses(x), ops.addresses(x)))(tf.range(1000.0))
    assert first.at[1] != second.at[1]
    compiled(lambda x: [ops.append(x, digit=7), ops.append(x, digit=7), x][-1])(X)
    assert ops.take_digits() == 77


def case_stateful_ops_are_kept_and_stay_in_order():
    def append_digits(x):
        slow = tf.reduce_sum(x @ x @ x)
        for digit in range(1, 7):
            ops.append(slow if digit % 2 else x, digit=digit)
        return ops.take_digits()

    function = compiled(append_digits)
    assert [int(function(tf.eye(200))) for _ in range(5)] == [123456] * 5


def case_a_stateful_op_runs_in_every_turn_of_a_loop():
    def body(turn):
        ops.append(X, digit=7)
        return turn + 1

    compiled(lambda turns: tf.while_loop(lambda turn: turn < turns, body, [0]))(tf.constant(4))
    assert ops.take_digits() == 7777  # This eager call shares the resource manager.


def case_stateful_calls_on_both_sides_of_a_loop_are_refused():
    def fill_then_read(turns):
        def body(turn):
            ops.append(X, digit=7)
            return turn + 1

        tf.while_loop(lambda turn: turn < turns, body, [0])
        return ops.take_digits()

    with fails("XLA would not keep the calls in order"):
        compiled(fill_then_read)(tf.constant(4))


def case_set_seed_resets_a_kernels_state():
    function = compiled(lambda x: ops.count_calls(x))
    for _ in range(2):
        tf.random.set_seed(1)
        assert [int(function(X)), int(function(X))] == [1, 2]


def case_automatic_clustering_leaves_the_ops_out():
    def in_a_cluster(x):
        with tf.xla.experimental.jit_scope():
            return ops.count_calls(ops.keeps_input(tf.sin(x) + 1) * 2 + 1) * 2 - 1

    function = tf.function(in_a_cluster, input_signature=[tf.TensorSpec([None])], autograph=False)
    counts = [int(function(tf.ones([size]))) for size in (4, 4, 4, 4, 3, 4, 3)]
    assert counts == [1, 3, 5, 7, 9, 11, 13]


def case_a_kernels_state_survives_a_new_batch_size():
    signature = [tf.TensorSpec([None])]
    one, other = (compiled(lambda x: ops.count_calls(x), input_signature=signature) for _ in "12")
    assert [int(one(tf.ones([size]))) for size in (4, 4, 3, 4)] == [1, 2, 3, 4]
    assert other(X) == 1


def case_a_new_shape_makes_no_new_kernel():
    function = compiled(lambda x: ops.times(x, factor=11))
    before = ops.constructions()
    for size in range(1, 9):
        function(tf.ones([size]))
    assert ops.constructions() == before + 1


def case_a_gradient_that_calls_another_op():
    @tf.RegisterGradient("RunningSum")
    def _(op, upstream):
        return ops.running_sum(upstream[::-1])[::-1]

    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(ops.running_sum(x) ** 2)
        return tape.gradient(loss, x)

    assert_agrees(gradient, X)


def case_a_layer_that_turns_xla_off_can_use_an_unsupported_op():
    class Layer(tf.keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.supports_jit = False

        def call(self, x):
            return x * tf.reduce_sum(ops.positives(x))

    model = tf.keras.Sequential([tf.keras.Input([3]), Layer()])
    model.compile(jit_compile=True)
    np.testing.assert_array_equal(model.predict_on_batch(X[None]), [X * 4])


def case_a_saved_model():
    model = tf.Module()
    signature = [tf.TensorSpec([]), tf.TensorSpec([1], tf.int32)]
    model.call = compiled(lambda x, n: ops.times(ops.repeated(x, n)), input_signature=signature)
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(model, folder)
        np.testing.assert_array_equal(tf.saved_model.load(folder).call(2.0, [3]), [4, 4, 4])


def outcome(case):
    print(case.__name__, file=sys.stderr, flush=True)
    try:
        case()
    except Exception:
        return traceback.format_exc()
    return None


cases = {name: case for name, case in list(globals().items()) if name.startswith("case_")}
print(json.dumps({name: outcome(case) for name, case in cases.items()}))
