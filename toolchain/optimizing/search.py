"""The search: cut while the score allows it, train until it does again, and undo a cut that was too deep.

The learning rate falls all the way. Early cuts are made on credit, which training has to repay. Late ones are
small, and start from a network within the limit, so that the search ends close to it.
"""

import time
from collections.abc import Callable
from dataclasses import replace

from toolchain.optimizing.levers import EVENTS, GRADED, MORE_STEPS, WEIGHTS, Cut, Levers
from toolchain.optimizing.stages import Stage, State
from toolchain.optimizing.student import Student
from toolchain.optimizing.undoing import with_training_of
from toolchain.optimizing.weights import Draft, steps_of
from toolchain.optimizing.workshop import PLENTY, Workshop

DEBT = 1.3  # times the limit: what the first cuts may lose beyond it, for training to win back
LEAST_CUT, MOST_CUT = 0.1, 0.25  # shares of the bill
NEAR = 1.3  # times the bill in hand: a network within the limit that costs no more is one to fall back on

# Shares of the time.
SPELL = 1 / 60  # of training, between two validations
STRUCTURE_FIRST = 0.3  # no single weights go before: a narrower network trains faster, and a sparse one not
REPAID, REPAID_WITH_RESULT = 0.6, 0.9  # by then the debt is gone
LANDING = 0.12  # at the end, in which cuts shrink
PATIENCE = 0.25  # with one cut, of the time that is left

Progress = Callable[[], float]


class Search:
    def __init__(self, shop: Workshop, limit: float, may_grade: bool) -> None:
        self.shop, self.limit, self._may_grade = shop, limit, may_grade
        # With few samples, training wins less back.
        self._debt = DEBT * min(max(limit, 0.5), 2) * min(len(shop.lessons) / PLENTY, 1)
        self._student: Student | None = None
        self._validating_s = 0.0

    def start(self) -> State:
        state, shop, network = State([]), self.shop, self.shop.original
        pj = shop.probe(network).bill.total
        state.add(Stage(Draft.of(network), pj, {}, shop.loss(network), shop.is_sound(network)))
        return state

    def advance(self, state: State, progress: Progress) -> str:
        """A cut or its undoing, a spell of training, or both. Gives the name of what was done."""
        now, shop, change = progress(), self.shop, "training"
        state.trains |= self._slack(state, now) < 0
        if cut := self._cut(state, now):
            stage = self._priced(replace(state.trail[-1], lever=cut.lever, since=now), cut)
            change, self._student = cut.lever, None
        else:
            if self._is_stuck(state, now) and _may_undo(state):
                change = "cut undone"
                self._retreat(state, now)
            stage, state.trains = _in_hand(state), True
        if state.trains and (now < 1 / 2 or not cut or shop.has_room_for(stage.draft.network)):
            stage = self._priced(stage, Cut(EVENTS, self._trained(stage.draft, state, progress)))
        network, began = stage.draft.network, time.perf_counter()
        state.add(replace(stage, loss=shop.loss(network, state.looks), is_sound=shop.is_sound(network)))
        if (results := state.within(self.limit)) and results[0] is state.trail[-1]:
            state.boldness = min(2 * state.boldness, 1)
        self._validating_s, state.progress = time.perf_counter() - began, progress()
        return change

    def _slack(self, state: State, now: float) -> float:
        stage = state.trail[-1]
        has_result = any(each.pj < NEAR * stage.pj for each in state.within(self.limit))
        credit = max(1 - now / (REPAID_WITH_RESULT if has_result else REPAID), 0)
        return self.limit + state.boldness * self._debt * credit - stage.loss.at_most

    def _cut(self, state: State, now: float) -> Cut | None:
        slack, levers = self._slack(state, now), Levers(self.shop, state.trail[-1].draft, state.walls)
        share = min(LEAST_CUT * (1 + 1.5 * max(slack, 0)), MOST_CUT)
        if needed := levers.to_fit(share):
            return needed
        if self._may_grade and (graded := levers.graded()):  # it saves most, and needs the full rates
            return graded
        if slack < 0:
            is_uncut = state.trail[-1].gains.keys() <= {EVENTS, MORE_STEPS}
            is_hopeless = self._is_stuck(state, now) and is_uncut and not state.within(self.limit)
            return levers.more_steps() if is_hopeless else None
        share *= max(min(state.boldness**0.5, (1 - now) / LANDING), 0.4)
        return (now < STRUCTURE_FIRST and levers.best(share, drops_weights=False)) or levers.best(share)

    def _is_stuck(self, state: State, now: float) -> bool:
        """The falling rate may yet win back a little: two standard errors, if most of the time is left."""
        stage, left = state.trail[-1], 1 - now
        return now - stage.since > PATIENCE * left and -self._slack(state, now) > 2 * stage.loss.error * left

    def _retreat(self, state: State, now: float) -> None:
        """The further the loss is from the limit, the further back, though not past a network within it."""
        enough = state.trail[-1].pj * (1 - self._slack(state, now) / 2 / max(self.limit, 1))
        while _may_undo(state) and state.trail[-1].pj < enough and state.trail[-1].loss.at_most > self.limit:
            self._undo(state, now)
        state.boldness, self._student = state.boldness / 2, None

    def _undo(self, state: State, now: float) -> None:
        later = state.trail.pop()
        earlier = _in_hand(state)
        if later.lever and later.lever != WEIGHTS:  # they can go in small numbers, and so feel their way
            state.walls[later.lever] = later.pj
        drafts = [earlier.draft]
        if later.lever != GRADED:
            drafts.append(self._refitted(with_training_of(earlier.draft, later.draft, self.shop.quantiser)))
        best = min(drafts, key=lambda draft: self.shop.probe(draft.network).misfit)
        state.trail.append(self._priced(replace(earlier, since=now), Cut(EVENTS, best)))

    def _trained(self, draft: Draft, state: State, progress: Progress) -> Draft:
        """A slow validation makes the spells longer."""
        self._student = student = self._student or self.shop.student(draft)
        began, end = time.perf_counter(), progress() + SPELL
        for batch in self.shop.batches(draft.network):
            now = progress()
            student.learn(batch, state.pace * max(1 - now, 0.02))
            is_due = now >= end and time.perf_counter() - began > 4 * self._validating_s
            if is_due or now >= 1 or student.has_diverged:
                break
        trained = draft if student.has_diverged else self._refitted(replace(draft, network=student.network()))
        if student.has_diverged or self.shop.is_sound(trained.network) < self.shop.is_sound(draft.network):
            self._student, state.pace = None, state.pace / 2
            return draft
        return trained

    def _refitted(self, draft: Draft) -> Draft:
        """A spike more on a plain background shifts every answer alike, which the readout can undo."""
        is_prone = steps_of(draft.network) > 1 and not self.shop.goal.has_classes
        return replace(draft, network=self.shop.recalibrated(draft.network)) if is_prone else draft

    def _priced(self, stage: Stage, cut: Cut) -> Stage:
        pj = self.shop.probe(cut.draft.network).bill.total
        gains = stage.gains | {cut.lever: stage.gains.get(cut.lever, 1) * stage.pj / pj}
        return replace(stage, draft=cut.draft, pj=pj, gains=gains)


def _in_hand(state: State) -> Stage:
    """Takes the last stage off the trail, to be replaced. The original stays, to come back to."""
    return state.trail.pop() if state.trail[1:] else state.trail[0]


def _may_undo(state: State) -> bool:
    return state.trail[-1].lever not in (None, MORE_STEPS) and state.trail[-2].is_sound
