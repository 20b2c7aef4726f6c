"""The examples whose designs are plug-ins."""

import pytest
from projects import DIGITS, Project


@pytest.fixture(scope="module")
def memories():
    return Project("axi_memory").build()


def test_a_burst_memory_holds_a_transformers_weights(memories):
    model = [*memories.transformer(), "--weights=remote"]
    result, bits = memories.infer(*model, "--config=bursts.yaml", "--set=rtl.record=record")
    assert bits == memories.infer(*model, "--config=small")[1]
    replayed = memories.ipusim("replay", "record/streaming_memory-0.jsonl", "--config=bursts.yaml")
    assert replayed["transactions"] == result["rtl"]["streaming_memory"]["transactions"] > 0


def test_a_ram_that_answers_in_the_same_clock_works_with_a_waiver(memories):
    model = [*memories.transformer(), "--weights=remote"]
    assert memories.infer(*model, "--config=same_clock.yaml")[1] == memories.infer(*model, "--config=small")[1]
    refused = memories.ipusim(
        "run", *model, "--config=same_clock.yaml", "--set=rtl.streaming_memory.waive=[]", status=3
    )
    assert "answer_after_request: s_axil_bvalid is high in the same clock" in refused["error"]


def test_the_copier_copies_and_interrupts():
    finished = Project("copier").build().run("ipusim", "exec", "build/copy.elf", "--config=machine.yaml")
    assert finished.stdout.startswith("The peripheral has read this from tile memory and written it.")


def test_the_model_does_what_a_vector_unit_does_not():
    project = Project("vector_unit").build()
    result, bits = project.infer(*DIGITS, "--config=machine.yaml", "--set=rtl.vector=replace")
    assert bits == project.infer(*DIGITS, "--config=small")[1]
    assert min(result["rtl"]["vector"]["transactions"], result["rtl"]["vector"]["left_to_model"]) > 0
    assert project.ipusim("replay", "--random=vector", "--config=machine.yaml")["transactions"] > 0
