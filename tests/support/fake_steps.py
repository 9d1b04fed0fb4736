"""Small fake steps, and a project in which the real engine runs them."""

from opbuild.engine.api import BuildState, Check, Context, Key, Outcome, Output, Step, World
from opbuild.engine.graph import Graph
from opbuild.engine.runner import Runner
from opbuild.engine.scheduler import Mode, Scheduler
from opbuild.engine.store import Store
from opbuild.model import Code, Finding, Profile

ERROR = Finding(Code.BUILD_FAILED, "It broke.")
WARNING = Finding(Code.COMPILER_WARNING, "It looks odd.").as_warning()
SECRET_URL = "https://user:hunter2@example.invalid/"


class FakeStep(Step[str]):
    """Copies in.txt to its outputs, and returns the text. `traits` override any attribute."""

    result_type = str
    runs = 0

    def __init__(self, name="copy", needs=(), follows=(), **traits):
        super().__init__(name, needs, "lib", follows)
        self.settings, self.words, self.folders = {}, [], []
        self.outcome = {}
        """Arguments for the `Outcome`."""
        self.action = lambda job: None
        """Called after the copy, while the step still runs."""
        vars(self).update(traits)

    def key(self, context):
        key = Key(dict(self.settings), context.world.files(["in.txt"]), [list(self.words)])
        for folder in self.folders:
            key.add_folder(folder.path, context.world.folder(folder))
        return key

    def run(self, job):
        self.runs += 1
        text = job.world.path("in.txt").read_text()
        for output in self.outputs:
            job.gate.write(output, text)
        self.action(job)
        return Outcome(text, **self.outcome)


class FakeCheck(Check[str]):
    def __init__(self, name="check", needs=(), **traits):
        super().__init__(name, needs, "lib")
        self.findings, self.action = (), lambda context: None
        vars(self).update(traits)

    def evaluate(self, context):
        self.action(context)
        return Outcome("checked", findings=self.findings)


def raising(error):
    def action(*arguments, **keywords):
        raise error

    return action


class Sandbox:
    """A project with one file, in.txt. Projects in the same parent folder share a store."""

    def __init__(self, root):
        self.root = root
        root.mkdir()
        (root / "in.txt").write_text("one")

    def tick(self):
        """Return a moment that is after every change so far, and before every later change."""
        clock = self.root.parent / "clock"
        clock.touch()
        moment = clock.stat().st_ctime_ns
        while clock.stat().st_ctime_ns == moment:
            clock.touch()
        return moment

    def write(self, name, text="two"):
        self.tick()
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def link(self, name, target):
        self.tick()
        (self.root / name).unlink(missing_ok=True)
        (self.root / name).symlink_to(target)

    def remove(self, name):
        self.tick()
        (self.root / name).unlink()

    def step(self, output="out.txt", **traits):
        return FakeStep(outputs=[Output(self.root / output)], **traits)

    def state(self, profile=Profile.RELEASE):
        """Open the state folder as a new opbuild process does."""
        store, folder = Store(self.root.parent / "cache", 1 << 20), self.root / ".opbuild"
        return BuildState(World(self.root), store, folder, [folder / "objects"], profile)

    def build(self, *goals, mode=Mode.BUILD, order=None, jobs=1, is_strict=False, **options):
        """Bring the goals up to date, and return the report of the last goal."""
        self.context = Context(self.state(), **options)
        self.context.state.prepare()
        graph = Graph()
        graph.add(goals, self.context, order)
        self.events, self.runner = [], Runner(jobs)
        scheduler = Scheduler(self.runner, self.events.append, mode, is_strict=is_strict)
        self.reports = scheduler.reports
        scheduler.settle(graph)
        return self.reports[goals[-1]]

    def why_stale(self, step, **options):
        return self.build(step, mode=Mode.DRY_RUN, **options).reason
