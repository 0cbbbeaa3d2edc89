"""`guided.load(url)`, against vLLM."""

from anywhere import check_remote_jobs, run_anywhere


def test_one_program_runs_on_vllm_too(smol):
    run_anywhere(f"http://127.0.0.1:{smol.port}")


def test_guided_as_a_client(smol):
    check_remote_jobs(f"http://127.0.0.1:{smol.port}", "vllm")
