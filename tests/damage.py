"""A Hypothesis strategy for files that have been damaged a little."""

from hypothesis import strategies as st


@st.composite
def damaged(draw, originals):
    data = bytearray(draw(st.sampled_from(originals)))
    for _ in range(draw(st.integers(1, 3))):
        # Half of the damage goes to the header, where it matters most.
        at = draw(st.integers(0, len(data)) | st.integers(0, min(len(data), 200)))
        kind = draw(st.sampled_from(["overwrite", "overwrite", "insert", "delete", "cut"]))
        junk = draw(st.binary(min_size=1, max_size=4) | st.just(b"\xff\xff\xff\x7f"))
        end = {"overwrite": at + len(junk), "insert": at, "delete": at + len(junk), "cut": None}
        data[at : end[kind]] = junk if kind in ("overwrite", "insert") else b""
    return bytes(data)
