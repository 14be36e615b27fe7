"""Prints the result of ``dementia-nas transcribe``."""

from nas.workflows.transcribe import Transcription
from search_spaces.errors import InputError


def show(result: Transcription) -> None:
    """Print the files, the language and the word error rates in ``result``.

    Raises:
        InputError: After printing, if some recordings were left without a transcript.
    """
    print(f"Wrote {result.manifest}" + " (synthetic demo)" * result.synthetic)
    if result.language:
        print(f"Language: {result.language}")
    for group, (rate, count) in result.error_rates.items():
        print(f"Word error rate (WER), {group}: {rate:.1%} over {count} manual transcripts")
    if result.error_table:
        print(f"Wrote {result.error_table}")
    if result.problems:
        raise InputError("\n".join(result.problems))
