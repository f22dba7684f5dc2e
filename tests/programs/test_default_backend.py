"""A sample of the stories, and of the fuzzer's programs, with every default: under Inductor."""

import pytest
import torch._inductor.config

import vartrack
from fuzz.programs import runner
from fuzz.programs.writer import program
from harness import first_difference
from harness.stories import observe, stories_of

pytestmark = pytest.mark.runs_once("it names its backend")

# Each kernel costs a run of the C++ compiler, so these are few, and unlike each other.
SAMPLE = {
    "autograd": ["custom_backward_is_used", "backward_is_called_inside_and_accumulates"],
    "breaks": ["while_loop_on_tensor_data"],
    "control_flow": ["scan_trains_a_recurrent_cell"],
    "effects": ["in_place_on_overlapping_views", "in_place_keeps_identity_and_views"],
    "exceptions": ["handler_catches_an_error_that_depends_on_data", "input_is_mutated_once_when_a_later_op_is_caught"],
    "hooks": ["hook_on_an_intermediate_changes_what_flows_back"],
    "modes": ["autocast_regions_nest"],
    "modules": ["batch_norm_updates_its_running_statistics"],
    "random_numbers": ["random_streams_advance_as_usual"],
    "shapes": ["batch_size_varies", "float_argument_varies"],
    "tensors": ["custom_ops_stay_opaque_and_run_once_per_call"],
}


@pytest.fixture(autouse=True)
def _eagers_random_numbers():
    with torch._inductor.config.patch(fallback_random=True, compile_threads=1):
        yield


@pytest.mark.parametrize(("topic", "name"), [(topic, name) for topic, names in SAMPLE.items() for name in names])
def test_story(topic, name):
    story = stories_of(topic)[name]
    expected = observe(story, lambda target, **options: target)
    assert not first_difference(expected, observe(story, vartrack.compile), tolerance=1e-5)
    assert vartrack.stats().graphs > 0


def test_random_programs():
    graphs = 0
    for seed in range(6):
        assert not runner.judge(program(seed, "inductor"), repeats=0), f"seed {seed}"
        graphs += vartrack.stats().graphs
    assert graphs >= 4
