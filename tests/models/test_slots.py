import pytest

from promptforge.models.embedded.server import free_memory, slots_for

GIB = 1 << 30


@pytest.fixture
def model(tmp_path):
    """The sizes of a model whose window of 16,384 tokens takes 2.25 GiB."""
    gguf = pytest.importorskip("gguf")
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "qwen3")
    writer.add_tags(["a", "b"])
    writer.add_block_count(36)
    writer.add_embedding_length(2560)
    writer.add_head_count(32)
    writer.add_head_count_kv([4, 8])
    writer.add_key_length(128)
    writer.add_rope_freq_base(1e6)
    writer.add_token_list(["x"])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return tmp_path / "m.gguf"


@pytest.mark.parametrize(("free", "slots"), [(0, 1), (8, 1), (10, 2), (14, 3), (256, 4)])
def test_the_windows_take_at_most_half_of_the_free_memory(model, free, slots):
    assert slots_for([str(model)], 16384, free * GIB) == slots


def test_a_file_that_does_not_tell_its_sizes_gets_one_slot(model):
    whole = model.read_bytes()
    for broken in b"", b"not a model" * 9, whole[:60], whole[:24] + b"\xff" * 99:
        model.write_bytes(broken)
        assert slots_for([str(model)], 16384, 256 * GIB) == 1


def test_some_memory_is_free():
    assert free_memory() > 0
