"""Finding sessions by their metadata and their titles."""

from harness.client import ok, refused
from harness.replies import text


def find(api, **pairs):
    return [s["id"] for s in api.items("/v1/sessions", **{f"metadata.{key}": value for key, value in pairs.items()})]


def test_a_users_sessions_come_newest_first_in_full_pages(api, new_project):
    made = [api.create_session(metadata={"user": user}) for user in ["ada", "bob", "bob", "bob"] * 3]
    new_project().create_session(metadata={"user": "ada"})
    pages = [
        [session["id"] for session in page] for page in api.pages("/v1/sessions", limit=2, **{"metadata.user": "ada"})
    ]
    assert pages == [[made[8], made[4]], [made[0]]]
    assert find(api, user="nobody") == []


def test_keys_and_values_match_exactly(api):
    pairs = [
        ("user", "u_4"),
        ("user", "u_42"),
        ("user", "U_42"),
        ("user", ""),
        ("a#b", "c"),
        ("a", "b#c"),
        ("a.b", "x=1&y=2 +%"),
        ("鍵" * 64, "🙂" * 512),
    ]
    made = [api.create_session(metadata={key: value}) for key, value in pairs]
    assert [find(api, **{key: value}) for key, value in pairs] == [[session] for session in made]


def test_several_filters_must_all_match(api):
    both = api.create_session(metadata={"user": "ada", "team": "red"})
    api.create_session(metadata={"user": "ada", "team": "blue"})
    api.create_session(metadata={"user": "bob", "team": "red"})
    assert find(api, user="ada", team="red") == [both]


def test_the_search_follows_patches_forks_and_deletions_at_once(api):
    session = api.create_session(metadata={"user": "ada", "ticket": "1", "team": "red"})
    ok(api.patch(f"/v1/sessions/{session}", json={"metadata": {"user": "bob", "ticket": None, "new": "yes"}}))
    assert (find(api, user="ada"), find(api, ticket="1")) == ([], [])
    assert find(api, user="bob") == find(api, team="red") == find(api, new="yes") == [session]

    fork = ok(api.post(f"/v1/sessions/{session}/fork", json={}), 201)["id"]
    assert find(api, user="bob") == [fork, session]
    ok(api.delete(f"/v1/sessions/{session}"), 204)
    assert find(api, user="bob") == [fork]


def test_all_sixteen_pairs_can_be_replaced_at_once(api):
    old, new = ({f"{prefix}{number}": "v" for number in range(16)} for prefix in "ab")
    session = api.create_session(metadata=old)
    ok(api.patch(f"/v1/sessions/{session}", json={"metadata": dict.fromkeys(old) | new}))
    assert (find(api, a15="v"), find(api, b15="v")) == ([], [session])


def test_a_misspelled_filter_is_refused_and_does_not_list_everybody(api):
    api.create_session(metadata={"user": "bob"})
    for name in ("metadata[user]", "metadata", "metadata."):
        refused(api.get("/v1/sessions", params={name: "ada"}), 422, "validation_error")


def test_a_title_is_found_by_all_of_its_words_in_any_case_or_width(api, model):
    titles = ["Refund for order 42", "ＲＥＦＵＮＤ policy", "退款申请 Straße", "Οδυσσέας"]
    refund, policy, chinese, greek = made = [api.create_session() for _ in titles]
    for session, title in zip(made, titles, strict=True):
        ok(api.patch(f"/v1/sessions/{session}", json={"title": title}))
    untitled = api.create_session()
    model.reply(text("Done."))
    api.run_turn(untitled, "Where is my order?")

    def titled(words):
        return [session["id"] for session in api.items("/v1/sessions", title=words, limit=1)]

    assert titled("refund") == [policy, refund]
    assert titled(" 42\u3000refund ") == [refund]
    assert titled("ORDER") == [untitled, refund]
    assert titled("退款 STRASSE") == [chinese]
    assert titled("ΟΔΥΣ") == [greek]
    assert titled("refund .*") == []
    assert len(titled("")) == 5
    refused(api.get("/v1/sessions", params={"title": "x" * 1001}), 422, "validation_error")
