"""What must stay in view: the calls that the user protects, and the steps that the provider needs."""

from collections.abc import Iterable

from dost_plugin.core.conversation import At, Call, Step
from dost_plugin.core.request import Request
from dost_plugin.reading.call_patterns import call_matches
from dost_plugin.reading.calls import actions, named_files
from dost_plugin.reading.globs import matches
from dost_plugin.reading.outcomes import refused
from dost_plugin.reading.output import says_unchanged


class Protection:
    def __init__(self) -> None:
        self.calls: set[At] = set()
        self.system_messages: list[At] = []
        self._latest: dict[str, dict[str, Call]] = {}
        """By tool, skill or plan: the calls that make up its latest version, by signature."""
        self._anchored: list[int] = []
        self._unknown: list[int] = []

    def add(self, step: Step, request: Request) -> None:
        protect = request.config.protect
        if step.anchored:
            self._anchored.append(step.index)
        if step.unknown:
            self._unknown.append(step.index)
        self.system_messages += (part.at for part in step.parts if part.kind == "system")
        for call in step.calls:
            files = named_files(call)
            if call_matches(call, protect.tools) or any(matches(file, protect.files) for file in files):
                self.calls.add(call.input.at)
            elif call_matches(call, protect.latest):
                self._keep_latest(call.tool, call, request, whole=True)
            elif matches(call.tool, protect.skills):
                self._keep_latest(call.signature, call, request, whole=True)
            elif file := next((file for file in files if matches(file, protect.skills)), None):
                subject = self._known_as(file)
                self._keep_latest(subject, call, request, whole=self._holds_whole(subject, call))

    def _known_as(self, file: str) -> str:
        """One name for a file, whether a call gives its full path or a relative one."""
        path = "/" + file.replace("\\", "/").removeprefix("./").lstrip("/")
        files = (known for known in self._latest if known.startswith("/"))
        return next((known for known in files if known.endswith(path) or path.endswith(known)), path)

    def _keep_latest(self, subject: str, call: Call, request: Request, *, whole: bool) -> None:
        if request.failed(call) or says_unchanged(call) or (refused(call) and actions(call)):
            return
        version = self._latest.setdefault(subject, {})
        for signature in list(version) if whole else [call.signature]:
            if earlier := version.pop(signature, None):
                self.calls.discard(earlier.input.at)
        version[call.signature] = call
        self.calls.add(call.input.at)

    def _holds_whole(self, subject: str, call: Call) -> bool:
        """Whether it writes the file, or reads more than a glance at it. An edit adds to what is there."""
        known = (len(c.input.text) + len(c.output) for c in self._latest.get(subject, {}).values())
        much = len(call.output) > 0.8 * max(known, default=0)
        return any(a.verb == "write" or (a.verb == "read" and a.line == 1 and much) for a in actions(call))

    def staying(self, request: Request, first: int, last: int, keep: Iterable[int]) -> tuple[int, ...]:
        wanted = {*keep, *self._unknown, *(at[0] for at in self.calls)}
        if restored := request.controls.restored:
            wanted.update(step.index for step in request.history if step.number in restored)
        return self.required(request, first, last, wanted)

    def required(self, request: Request, first: int, last: int, keep: Iterable[int]) -> tuple[int, ...]:
        """`keep`, with the steps without which the view would not be a valid request."""
        history = request.history
        wanted = {*keep, *self._anchored, *request.view.loaded}
        if request.head.needs_turn_opener:
            opener = next((step.index + 1 for step in reversed(history) if step.words and not step.calls), 0)
            wanted.add(opener)
        shown = {index for index in wanted if first <= index <= last}
        edges = [index for index in (first - 1, last + 1, *shown) if index < len(history)]
        while edges:
            index = edges.pop()
            leans_back = not history[index].has_reply or history[index].answers_earlier
            leans_on = index + 1 < len(history) and history[index + 1].answers_earlier
            for neighbour, needed in ((index - 1, leans_back), (index + 1, leans_on)):
                if needed and first <= neighbour <= last and neighbour not in shown:
                    shown.add(neighbour)
                    edges.append(neighbour)
        return tuple(sorted(shown))
