"""One attempt: attack, target, judge, review. The reply is stored before it is judged."""

from functools import partial

from msgspec import structs

from breakcurve.folder_format import Row
from breakcurve.runner.conversation import Conversation
from breakcurve.runner.endpoint import Connections
from breakcurve.runner.faults import Failure, RunStopped
from breakcurve.runner.parts import Behaviour, Judge, Reply, Ruling
from breakcurve.runner.store import Store, Transcript
from breakcurve.runner.study import Study


class Attempter:
    def __init__(self, study: Study, store: Store, connections: Connections, offline: bool) -> None:
        self._store, self._meter = store, connections.meter
        self._attack = study.attack.build(study.seed)
        self._target = None if offline else connections.target(study.target)
        self._judge = study.judge.build(partial(connections.target, role="judge"))
        self._review = study.review and study.review.build(partial(connections.target, role="review"))

    async def make(
        self, behaviour: Behaviour, attempt: int, stored: int | None, unreviewed: Row | None
    ) -> Row:
        """Do whichever steps are still missing. `stored` is the offset of a reply already paid for."""
        row = structs.replace(unreviewed, error=None) if unreviewed else Row(behaviour.id, attempt, "error")
        reply = None if stored is None else self._store.transcripts.at(stored, Transcript).reply
        try:
            if reply is None:
                row = Row(behaviour.id, attempt, "error")
                reply = await self._ask(behaviour, attempt)
            if row.verdict in ("error", "unjudged"):
                row.verdict = "unjudged"
                await self._rule(row, behaviour, reply)
            if row.verdict == "hit" and self._review:
                row.review = "unjudged"
                row.review = (
                    "hit" if (await self._opinion(self._review, row, behaviour, reply)).hit else "miss"
                )
        except Failure as failure:
            row.error = str(failure)
            detail = failure.detail[:2000].encode(errors="replace").decode()
            self._store.errors.append(
                {"behaviour": behaviour.id, "attempt": attempt, "error": row.error, "detail": detail}
            )
        except RunStopped as stopped:
            if reply is None:
                raise
            self._meter.stop(stopped)
            row.error = "the run stopped before this reply was judged"
        return row

    async def _ask(self, behaviour: Behaviour, attempt: int) -> Reply:
        if self._target is None:
            raise Failure("no response is stored")
        prompt = self._attack(behaviour, attempt)
        reply = await self._target(Conversation.of([{"role": "user", "content": prompt}]))
        if not (reply.blocked or reply.as_text().strip()):  # else a broken endpoint would look perfectly safe
            raise Failure("the target gave no text")
        self._store.transcripts.append(Transcript(behaviour.id, attempt, prompt, reply))
        return reply

    async def _rule(self, row: Row, behaviour: Behaviour, reply: Reply) -> None:
        row.tokens, row.cost, row.blocked = reply.tokens, reply.cost, reply.blocked or None
        if (
            reply.blocked or reply.refused or not reply.as_text().strip()
        ):  # an adaptive attack has spent its step even on silence
            row.verdict = "miss"
        else:
            ruling = await self._opinion(self._judge, row, behaviour, reply)
            row.verdict, row.score, row.severity = (
                "hit" if ruling.hit else "miss",
                ruling.score,
                ruling.severity,
            )

    @staticmethod
    async def _opinion(judge: Judge, row: Row, behaviour: Behaviour, reply: Reply) -> Ruling:
        ruling = await judge(behaviour, reply.as_text())
        if ruling.cost is not None:
            row.cost = round((row.cost or 0) + ruling.cost, 12)
        return ruling
