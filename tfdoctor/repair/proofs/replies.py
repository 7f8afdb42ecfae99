"""What replies to made-up input prove. That input may be at fault, so only an error that any input gives counts."""

import json
import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tfdoctor.knowledge.messages import meaning_of
from tfdoctor.logs.failure import OWN, Failure
from tfdoctor.logs.log import Log, read_text
from tfdoctor.logs.stages import failure_of
from tfdoctor.project.code.routes import Route
from tfdoctor.repair.proofs.caught import as_traceback, caught_error
from tfdoctor.repair.proofs.made_up import PICTURE_NAME
from tfdoctor.repair.proofs.undefined import is_never_defined
from tfdoctor.rules.shared.blame import blame, cure_of, is_of_a_release, is_plain
from tfdoctor.snapshot.job import Job, Reply

_IN_JSON = re.compile(r'(?i)"(?:error|detail|message)": ?("(?:[^"\\]|\\["\\n])*")')
_NO_FOLDER = re.compile(rf"No such file.*[\\/]{PICTURE_NAME}\.")
_WRITES = re.compile(r"""\.save\(|['"]wb\+?['"]""")


def with_replies(served: Job, asked: Job, routes: Sequence[Route]) -> Job:
    """What the run that `served` comes to, after a second one that was `asked` for these routes."""
    by_name, replies = {str(route): route for route in routes}, []
    log = read_text(asked.stage.stderr)
    for reply in asked.replies:
        for failure, traceback in _failures(by_name[reply.route], reply, log):
            if _comes_of_any_input(failure):
                stage = replace(asked.stage, outcome="failed", stderr=f"{asked.stage.stderr}\n{traceback}")
                return _failed(replace(asked, stage=stage), reply)
            reply = replace(reply, error=failure.headline)
        # Such a route is another server's, or has a prefix that was not seen.
        replies += [reply] * (reply.status not in (404, 405))
    # A route may print the error that it has caught, and answer as if all were well.
    printed = failure_of(asked.stage) if replies and asked.seen == "caught" else None
    if printed and _comes_of_any_input(printed):
        return _failed(asked, replies[-1])
    return replace(served, replies=tuple(replies))


def with_filled_page(served: Job, asked: Job) -> Job:
    """The same for Streamlit, whose script ran a second time with its widgets filled in."""
    if asked.ran_its_page:
        return replace(served, replies=(Reply("", 200),))
    if not (failure := failure_of(asked.stage) if asked.stage.broke else None):
        return served
    if _comes_of_any_input(failure):
        return _failed(asked, Reply("", 500))
    return replace(served, replies=(Reply("", 500, error=failure.headline),))


def _failed(asked: Job, reply: Reply) -> Job:
    """To have started is further than any failure before that."""
    return replace(asked, seen="ended", replies=(reply,), finished=1, survived=())


def _failures(route: Route, reply: Reply, log: Log) -> Iterator[tuple[Failure, str]]:
    """Those that the server logged for this route, and one that it caught and gave as its answer."""
    for failure in log.failures if reply.status >= 400 else ():
        if any(frame.package == OWN and frame.function == route.function for frame in failure.frames):
            yield failure, log.text[failure.start : failure.end]
    said = json.loads(quoted[1], strict=False) if (quoted := _IN_JSON.search(reply.text)) else reply.text
    is_of_a_thread = (known := meaning_of("", said)) and known.row.cure == "one thread"
    traceback = as_traceback(f"ValueError: {said}") if is_of_a_thread else caught_error(f"Error: {said}")
    if traceback and (caught := read_text(traceback).last_failure):
        yield caught, traceback


def _comes_of_any_input(failure: Failure) -> bool:
    own, missing = failure.own_frame, failure.missing
    if own and _NO_FOLDER.search(failure.message):
        # Git keeps no empty folder, so the one for uploads is often missing.
        return bool(_WRITES.search(own.source))
    if missing and not is_plain(missing) and (own is None or blame(failure).points_to_packages):
        return True
    is_known = cure_of(failure) == "one thread" or is_of_a_release(failure)
    return is_known or failure.exception in ("ImportError", "ModuleNotFoundError") or is_never_defined(failure)
