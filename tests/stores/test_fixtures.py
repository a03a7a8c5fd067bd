import pickle


def test_a_store_starts_empty_and_both_clients_see_the_same_files(store):
    assert store.keys() == []
    store.put("a/b", b"theirs")
    copy = pickle.loads(pickle.dumps(store))
    assert pickle.loads(pickle.dumps(copy.location("a/b"))).read_bytes() == b"theirs"
    copy.location("a/c").write_bytes(b"ours")
    assert store.keys() == ["a/b", "a/c"]
    assert store.get("a/c") == b"ours"
