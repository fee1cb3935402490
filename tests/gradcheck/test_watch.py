"""`watch`, `gradcheck run` and `pytest --gradcheck`, on code that was not written for them."""

import json
import subprocess
import sys

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from gradcheck import GradcheckError, check, watch
from gradcheck.watching import recorder

OPS = """
import torch

class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, dy):
        return 2 * dy * ctx.saved_tensors[0]

class Round(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.round()

    @staticmethod
    def backward(ctx, dy):
        return dy

square = Square.apply

def step(*ops, rows=4):
    x = torch.randn(rows, 3, requires_grad=True)
    y = torch.nn.functional.dropout(x)
    for op in ops:
        y = op(y)
    y.sum().backward()
    return x.grad
"""
ops = type(sys)("ops")
exec(OPS, vars(ops))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "ops.py").write_text(OPS)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def verdicts(watched):
    return {name: report.verdict for name, report in watched.reports.items()}


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=200)
    return done.returncode, done.stdout


def test_each_op_gets_a_row_and_a_failure_is_given_in_full_with_the_line_to_add(folder):
    with pytest.raises(GradcheckError) as raised, watch() as watched:
        ops.step(ops.square, ops.Round.apply)
    assert verdicts(watched) == {"Square": "pass", "Round": "fail"}
    assert all(words in str(raised.value) for words in ("4x3", "float32", 'ignore = ["Round"]'))
    assert [op["op"] for op in json.loads(watched.to_json())["ops"]] == ["Round", "Square"]
    assert "apply" not in vars(torch.autograd.Function.__mro__[1])


def test_the_watched_code_computes_the_same_bits_and_draws(folder):
    def run():
        torch.manual_seed(0)
        return ops.step(ops.square), ops.step(ops.square)

    plain = *run(), torch.rand(1)
    with watch():
        watched = run()
    assert all(map(torch.equal, plain, (*watched, torch.rand(1)), strict=True))


def test_only_a_few_distinct_calls_are_copied(folder):
    with watch() as watched:
        for rows in (4, 4, 4, 5, 6, 7, 8):
            ops.step(ops.square, rows=rows)
        (op,) = watched._recorder.ops.values()
        assert [len(sample.call.args[0]) for sample in op.samples.values()] == [4, 5, 6]


def test_a_call_beyond_the_limit_on_memory_is_listed_and_is_no_pass(folder, monkeypatch):
    monkeypatch.setattr(recorder, "MOST_BYTES", 8)
    with watch(raise_exception=False) as watched:
        ops.step(ops.square)
    assert not watched
    assert "not judged" in str(watched)


def test_finding_no_op_but_torchs_own_is_no_pass(folder):
    with pytest.raises(GradcheckError, match="nothing was checked"), watch():
        ops.step(lambda x: checkpoint(torch.sin, x, use_reentrant=True))


def test_an_exception_in_the_block_passes_through(folder):
    with pytest.raises(KeyError), watch():
        raise KeyError


def test_a_surrogate_is_declared_in_code_or_in_the_projects_table(folder):
    with watch(ignore=[ops.Round]) as watched:
        ops.step(ops.square, ops.Round.apply)
    (folder / "pyproject.toml").write_text('[tool.gradcheck]\nignore = ["Rou*"]')
    with watch() as again:
        ops.step(ops.square, ops.Round.apply)
    assert verdicts(watched) == verdicts(again) == {"Square": "pass"}


@pytest.mark.parametrize("table", ['ignore = "Round"', "ingore = []", "ignore = ["])
def test_a_bad_table_is_an_error_that_names_its_file(folder, table):
    (folder / "pyproject.toml").write_text(f"[tool.gradcheck]\n{table}")
    with pytest.raises(ValueError, match=r"pyproject\.toml"):
        watch()


def test_the_line_that_a_failure_shows_declares_work_in_place(folder):
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return 2 * x

        @staticmethod
        def backward(ctx, dy):
            return dy.contiguous().mul_(2)

    with watch(raise_exception=False) as watched:
        ops.step(Double.apply)
    line = watched.reports["Double"].next_step.partition("pyproject.toml: ")[2]
    (folder / "pyproject.toml").write_text(f"[tool.gradcheck]\n{line}")
    with watch() as watched:
        ops.step(Double.apply)
    assert verdicts(watched) == {"Double": "pass"}


@pytest.mark.parametrize("listed", [False, True], ids=["tensor", "list"])
def test_a_custom_op_is_checked_and_its_failing_input_is_saved_and_replayed(folder, listed):
    name = f"watched::scale_{listed}"
    if listed:
        schema, scale = "(Tensor[] xs, *, float by) -> Tensor", lambda xs, *, by: by * xs[0]
    else:
        schema, scale = "(Tensor x, *, float by) -> Tensor", lambda x, *, by: by * x
    op = torch.library.custom_op(name, scale, mutates_args=(), schema=schema)
    op.register_autograd(lambda ctx, dy: [dy] if listed else dy)

    with watch(raise_exception=False) as watched:
        ops.step(lambda x: op([x] if listed else x, by=3.0))
    watched.save("failures")

    assert verdicts(watched) == {name: "fail"}
    with pytest.raises(GradcheckError, match="1/3"):
        eval(watched.reports[name].replay, {"check": check, "torch": torch})


def test_an_op_that_is_given_a_module_with_its_parameters_passes(folder):
    class Recompute(torch.autograd.Function):
        @staticmethod
        def forward(ctx, layer, x, *parameters):
            ctx.layer, ctx.inputs = layer, (x.detach().requires_grad_(), *parameters)
            return layer(x)

        @staticmethod
        def backward(ctx, dy):
            with torch.enable_grad():
                y = ctx.layer(ctx.inputs[0])
            wanted = [each for each in ctx.inputs if each.requires_grad]
            found = dict(zip(wanted, torch.autograd.grad(y, wanted, dy), strict=True))
            return None, *map(found.get, ctx.inputs)

    layer = torch.nn.Linear(3, 3)
    with watch() as watched:
        ops.step(lambda x: Recompute.apply(layer, x, *layer.parameters()))
    assert len(watched.reports["Recompute"].checked) == 3


def test_compiled_code_runs_under_watch_and_is_said_to_be_unseen(folder):
    compiled = torch.compile(lambda x: ops.Square.apply(x) + 1, backend="aot_eager")
    with watch() as watched:
        ops.step(compiled, ops.square)
    assert "Compiled code ran" in str(watched)


def test_the_command_stops_an_endless_script_beside_a_reference_of_its_own(folder):
    (folder / "reference.py").write_text("NAMES = {'--round': 'Round'}")
    script = "import sys, ops, reference\nprint('training')\n"
    script += "while True:\n    try: ops.step(getattr(ops, reference.NAMES[sys.argv[1]]).apply)\n"
    (folder / "train.py").write_text(script + "    except Exception: pass")
    status, text = python(
        "-m", "gradcheck", "run", "--json", "--save", "out", "train.py", "--round"
    )
    assert (status, json.loads(text)["verdict"]) == (1, "fail")
    assert (folder / "out" / "Round.pt").exists()


def test_a_script_that_fails_is_no_pass(folder):
    (folder / "train.py").write_text("import ops\nops.step(ops.square)\nraise KeyError")
    status, text = python("-m", "gradcheck", "run", "train.py")
    assert (status, "Square" in text) == (3, True)


def test_under_pytest_and_xdist_each_test_that_ran_a_wrong_op_fails(folder):
    tests = "import ops, pytest\ndef test_right(): ops.step(ops.square)\n"
    tests += "@pytest.mark.parametrize('_', range(2))\ndef test_wrong(_): ops.step(ops.Round.apply)"
    (folder / "test_ops.py").write_text(tests)
    status, text = python("-m", "pytest", "--gradcheck", "-n", "1")
    assert (status, "2 failed, 1 passed" in text) == (1, True), text
    assert "Square" in text.partition("= gradcheck =")[2]


def test_without_the_flag_the_plugin_imports_nothing_heavy(folder, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # other plugins do
    test = "import sys\ndef test(): assert 'gradcheck.watching.plugin' in sys.modules\n"
    (folder / "test_light.py").write_text(test + "assert not {'numpy', 'torch'} & set(sys.modules)")
    assert python("-m", "pytest", "-p", "gradcheck.watching.plugin")[0] == 0


def test_a_function_without_ctx_is_seen_under_a_name_bound_earlier_and_with_keywords(folder):
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(x, factor=2.0):
            return x * factor

        @staticmethod
        def setup_context(ctx, inputs, output):
            pass

        @staticmethod
        def backward(ctx, dy):
            return dy * 2, None

    scale, forward = Scale.apply, Scale.forward
    for options, verdict in ({}, "pass"), ({"factor": 3.0}, "fail"):
        with watch(raise_exception=False) as watched:
            ops.step(lambda x, options=options: scale(x, **options))
            assert Scale.forward is forward
        assert verdicts(watched) == {"Scale": verdict}


def test_watching_neither_breaks_a_graph_nor_compiles_it_again(folder):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    compiled = torch.compile(lambda x: ops.Square.apply(x) * 3, backend=backend, fullgraph=True)
    for _ in range(2):
        with watch():
            ops.step(compiled, ops.square)
        ops.step(compiled)
    assert len(graphs) == 1
