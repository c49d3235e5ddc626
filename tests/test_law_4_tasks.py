"""Law 4 over whole tasks: what a plain client finishes is finished, with the same tools run."""

from collections import Counter

import pytest
from google import genai
from hypothesis import given, settings
from hypothesis import strategies as st

from safetools import GuardedClient

from support import IS_OLD_SDK, follows_streamed_calls, marks_automatic_calling
from tasks import OFFERED, SLIPS, Plan, Step, Task

# Few targets, so that a plan often polls one or pages through several.
STEPS = st.builds(
    Step,
    st.sampled_from(OFFERED),
    st.sampled_from(["page 1", "page 1", "page 2"]),
    st.sampled_from(["", "", "", *SLIPS]),
    st.sampled_from([1, 1, 1, 2, 3, 4]),
)
PLANS = st.builds(
    Plan,
    st.lists(
        st.lists(STEPS, min_size=1, max_size=3, unique_by=lambda step: step[:2]),
        min_size=1,
        max_size=4,
    ),
    st.booleans(),
    st.booleans(),
    st.booleans(),
    st.frozensets(st.integers(0, 8), max_size=2),
)
CALLERS = [
    "automatic",
    "by_hand",
    "toolbox",
    "interactions",
    "unstored_interactions",
    "toolbox_on_interactions",
]
pytestmark = [
    pytest.mark.filterwarnings("ignore:.*non-text parts"),
    pytest.mark.parametrize("caller", CALLERS),
    pytest.mark.parametrize("stream", [False, True]),
]


@settings(max_examples=6)
@given(plan=PLANS, is_async=st.booleans())
def test_law_4_a_task_that_a_plain_client_finishes_is_finished(caller, stream, plan, is_async):
    compare(caller, stream, plan, is_async)


@pytest.mark.slow
@settings(max_examples=50)
@given(plan=PLANS, is_async=st.booleans())
def test_law_4_over_many_more_tasks(caller, stream, plan, is_async):
    compare(caller, stream, plan, is_async)


def compare(caller, stream, plan, is_async):
    if "interactions" in caller and IS_OLD_SDK:
        pytest.skip("this google-genai waits for seconds before it retries an interaction")
    if stream and caller == "automatic" and not follows_streamed_calls():
        pytest.skip("this google-genai's automatic calling loses streamed calls by itself")
    plain, ours = (
        Task(plan, make, stream=stream, is_async=is_async).run(caller)
        for make in (genai.Client, GuardedClient)
    )
    steps = [step for turn in plan.turns for step in turn]
    meant = Counter((step.name, step.target, "yes") for step in steps)
    harmful = plain.ran - meant  # a tool that was not offered, or a default that was not meant
    assert ours.ran <= meant
    if ours.error:  # as for any tool that automatic calling does not know
        assert caller == "automatic" and "not_made_" in str(ours.error)
        assert plain.error or harmful
        is_won_back = not (plan.failures or plan.redoes_only_wrong_calls)
        if not marks_automatic_calling():  # so the guard keeps a spare key that a retry drops
            is_won_back &= all(step.slip != "spare key" for step in steps)
        assert not is_won_back or any(step.slip and step.times > 2 for step in steps)
        return
    assert ours.ran == meant
    assert plain.error or plain.ran.total() == meant.total()

    texts = [f"<{number}>" for number in range(len(plan.turns)) if plan.has_preambles]
    shown = [text for text in ours.texts if text]
    assert (list(dict.fromkeys(shown)) if plan.repeats_its_preamble else shown) == [
        *texts,
        "<done>",
    ]
    if not any(step.slip for step in steps):
        assert (ours.texts, ours.server.bodies) == (plain.texts, plain.server.bodies)
