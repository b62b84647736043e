"""What must stay in view: the calls that the user protects, and the steps that the provider needs."""

from collections.abc import Iterable, Sequence

from dost_plugin.core.conversation import At, Call, Step
from dost_plugin.core.request import Request
from dost_plugin.reading import actions, call_matches, matches, named_files, refused, says_unchanged

_WHOLE_READ_SHARE = 0.8  # A read from line 1 with this share of the known length is a new version.


class Protection:
    """An index of the protected calls, and of the steps that no fold may hide."""

    def __init__(self) -> None:
        self.calls: set[At] = set()
        self.system_messages: list[At] = []
        # For each to-do list, skill or plan: the calls that make up its latest version, by signature.
        self._latest_versions: dict[str, dict[str, Call]] = {}
        self._anchored_steps: list[int] = []
        self._steps_with_unknown_blocks: list[int] = []

    def add(self, step: Step, request: Request) -> None:
        if step.anchored:
            self._anchored_steps.append(step.index)
        if step.unknown:
            self._steps_with_unknown_blocks.append(step.index)
        self.system_messages += (part.at for part in step.parts if part.kind == "system")
        for call in step.calls:
            self._add_call(call, request)

    def _add_call(self, call: Call, request: Request) -> None:
        protect = request.config.protect
        files = named_files(call)
        skill_files = [file for file in files if matches(file, protect.skills)]
        if call_matches(call, protect.tools) or any(matches(file, protect.files) for file in files):
            self.calls.add(call.input.at)
        elif call_matches(call, protect.latest):
            self._keep_latest(call.tool, call, request, replaces_all=True)
        elif matches(call.tool, protect.skills):
            self._keep_latest(call.signature, call, request, replaces_all=True)
        elif skill_files:
            path = self._known_path(skill_files[0])
            self._keep_latest(path, call, request, replaces_all=self._holds_whole_file(path, call))

    def _known_path(self, file: str) -> str:
        """Return one name for a file, whether a call gives its full path or a relative one."""
        path = "/" + file.replace("\\", "/").removeprefix("./").lstrip("/")
        for known in self._latest_versions:
            if known.startswith("/") and (known.endswith(path) or path.endswith(known)):
                return known
        return path

    def _keep_latest(self, subject: str, call: Call, request: Request, *, replaces_all: bool) -> None:
        """Protect this call in place of all earlier ones on its subject, or only of an equal one."""
        if request.failed(call) or says_unchanged(call) or (refused(call) and actions(call)):
            return
        version = self._latest_versions.setdefault(subject, {})
        replaced = list(version) if replaces_all else [call.signature]
        for signature in replaced:
            if earlier := version.pop(signature, None):
                self.calls.discard(earlier.input.at)
        version[call.signature] = call
        self.calls.add(call.input.at)

    def _holds_whole_file(self, path: str, call: Call) -> bool:
        """Whether the call writes the file or reads most of it. An edit only adds to what is there."""
        known_calls = self._latest_versions.get(path, {}).values()
        known_length = max((len(known.input.text) + len(known.output) for known in known_calls), default=0)
        is_long = len(call.output) > _WHOLE_READ_SHARE * known_length
        return any(
            action.verb == "write" or (action.verb == "read" and action.line == 1 and is_long)
            for action in actions(call)
        )

    def staying(self, request: Request, first: int, last: int, keep: Iterable[int]) -> tuple[int, ...]:
        """Return the steps from `first` to `last` that stay in view when that span is folded."""
        wanted = {*keep, *self._steps_with_unknown_blocks, *(step for step, _ in self.calls)}
        if restored := request.controls.restored:
            wanted.update(step.index for step in request.history if step.number in restored)
        return self.required(request, first, last, wanted)

    def required(self, request: Request, first: int, last: int, keep: Iterable[int]) -> tuple[int, ...]:
        """Return `keep`, with the steps of the span without which the view would not be a valid request."""
        history = request.history
        wanted = {*keep, *self._anchored_steps, *request.view.loaded}
        if request.head.needs_turn_opener:
            openers = (step.index + 1 for step in reversed(history) if step.words and not step.calls)
            wanted.add(next(openers, 0))

        shown = {index for index in wanted if first <= index <= last}
        unchecked = [index for index in (first - 1, last + 1, *shown) if index < len(history)]
        while unchecked:
            for neighbour in _inseparable_from(history, unchecked.pop()):
                if first <= neighbour <= last and neighbour not in shown:
                    shown.add(neighbour)
                    unchecked.append(neighbour)
        return tuple(sorted(shown))


def _inseparable_from(history: Sequence[Step], index: int) -> list[int]:
    """Return the neighbours that a step needs, so that roles alternate and each call has its result."""
    neighbours = []
    if not history[index].has_reply or history[index].answers_earlier:
        neighbours.append(index - 1)
    if index + 1 < len(history) and history[index + 1].answers_earlier:
        neighbours.append(index + 1)
    return neighbours
