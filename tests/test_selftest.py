"""`selftest` passes on sound ranks, and names the one that has a planted fault."""
import functools
import json
import socket

import pytest


def splits(report):
    return [(check["split"], check["group"]) for check in report["checks"]]


def failing(report):
    return [(check["split"], check["group"]) for check in report["checks"] if check["wrong_ranks"]]


@pytest.fixture
def with_fault(faulty):
    def run(fault, rank, *arguments, status=1, **options):
        return faulty("selftest", "--device", "cpu", *arguments, status=status,
                      env={"FAULT": fault, "FAULTY_RANK": str(rank)}, **options)
    return run


def test_passes_alone(tgen):
    result = tgen("selftest")
    assert "selftest passed" in result.stderr
    assert result.stdout.count("  ok\n") > 20 and "FAILED" not in result.stdout


@pytest.mark.mpich
def test_every_split_and_group_gives_one_digest(tgen, tmp_path):
    report = tgen.json("selftest", "--report", "saved.json", ranks=5)
    assert {check["digest"] for check in report["checks"]} == {report["digest"]}
    assert {group for _, group in splits(report)} == {1, 2, 3, 5}
    assert {("digest-only", 1), ("slabs", 1), ("rows", 5), ("columns", 3)} <= set(splits(report))
    assert report["disagree"] == failing(report) == [] and report["status"] == 0
    assert all(entry["share"]["bytes"] > 0 for entry in report["per_rank"])
    assert json.loads((tmp_path / "saved.json").read_text()) == report


def test_an_answer_is_the_digest_of_its_job(tgen, tmp_path):
    answers = tgen.json("selftest")["answers"]
    for answer in answers[::len(answers) // 4]:
        (tmp_path / "job.yaml").write_text(answer["recipe"])
        tgen("--job", "job.yaml", "--digest-only", "--expect", answer["digest"])


@pytest.mark.parametrize("isa", ["reference", "baseline"])
def test_passes_without_vector_extensions(tgen, isa):
    assert isa in tgen.json("selftest", "--isa", isa)["per_rank"][0]["device"]


def test_a_flipped_bit_names_rank_host_and_device(with_fault):
    result = with_fault("copy", 2, ranks=3)
    culprit = f"rank 2 on {socket.gethostname()}, CPU"
    assert culprit in result.stdout and result.stderr.count(culprit) == 1
    assert "rank 0" not in result.stdout and "rank 1" not in result.stdout
    assert "FAILED on 1 rank" in result.stdout and "passed" not in result.stderr


def test_faults_show_in_the_checks_that_meet_them(with_fault):
    run = functools.partial(with_fault, ranks=4)
    report = json.loads(run("digest", 0, "--json").stdout)
    assert failing(report) == [("digest-only", 1)] and report["status"] == 1
    fault, = report["disagree"]
    assert fault["rank"] == 0 and fault["wrong_answers"] == len(report["answers"])
    assert fault["expected"] == report["answers"][0]["digest"] != fault["actual"]

    # Rank 3 is right alone, and wrong only on a block that is narrower than its array.
    report = json.loads(run("columns", 3, "--json").stdout)
    assert failing(report) == [("columns", 2), ("columns", 4), ("blocks", 4)]
    assert [fault["rank"] for fault in report["disagree"]] == [3]
    for check in report["checks"]:
        assert (check["digest"] != report["digest"]) == bool(check["wrong_ranks"])


def test_a_wrong_sum_of_right_bytes_blames_the_group(with_fault):
    report = json.loads(with_fault("sum", 1, "--json", ranks=2).stdout)
    assert [fault["rank"] for fault in report["disagree"]] == [0, 1]


def test_a_dead_device_is_a_system_failure(with_fault):
    result = with_fault("dead", 1, ranks=3, status=3)
    assert result.stderr.count("rank 1 on") == 1 and "fell off the bus" in result.stderr


def test_the_product_has_no_planted_fault(tgen):
    tgen("selftest", "--quiet", env={"FAULT": "dead", "FAULTY_RANK": "0"})
