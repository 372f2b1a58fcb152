"""Every row of docs/limits.md is claimed by a test, so that no limit is added without one."""

import re

from harness.environment import ROOT

SESSION = "test_a_session_with_every_field_at_its_largest"
MESSAGE = "test_a_message_with_every_field_at_its_largest"
SESSIONS = "test_a_page_of_100_of_the_largest_sessions"
ANSWERS = "test_256_calls_are_each_given_the_largest_answer"
VENDORS = "test_a_vendors_body_of_4_mib"
REPLY = "test_a_reply_of_8_mib_is_read_back_and_followed"
FILES = "test_the_largest_files_go_in_and_come_out"
USER = "test_a_users_notes_and_schedules_are_listed_used_and_erased"
WORKSPACE = "test_a_workspace_with_as_many_entries_as_it_may_have"
FETCHES = "test_eight_fetches_of_the_largest_page"
DOWNLOADS = "test_a_sandbox_downloads_on_all_of_its_connections"

MEASURED = {
    "A JSON body": SESSION,
    "A body from another vendor's client, inline files and resent messages included": VENDORS,
    "Inline files in such a body": VENDORS,
    "An imported history": "test_a_history_that_names_4_mib_of_items",
    "A message, an instruction, a client tool's result": MESSAGE,
    "A title; a tag; a name": SESSION,
    "A user; an external_id": SESSION,
    "A denial's reason": ANSWERS,
    "Metadata": SESSION,
    "A session or an agent": MESSAGE,
    "The schemas of a session's client tools": SESSION,
    "The settings in another vendor's request": VENDORS,
    "A session's sandbox": SESSION,
    "A message": MESSAGE,
    "A session's pending messages, waiting agent_chat calls included": "test_as_many_pending_messages_as_may_wait",
    "A client tool's result": ANSWERS,
    "An output_schema": MESSAGE,
    "An Idempotency-Key": SESSION,
    "A session token": SESSION,
    "A page": SESSIONS,
    "A page of an AI SDK chat's messages; of Anthropic's events": VENDORS,
    "Sessions that one page's filters look at": SESSIONS,
    "limit in the Jobs API": "test_300_turns_of_100_000_characters",
    "A file": FILES,
    "A skill": MESSAGE,
    "An MCP server": "test_a_page_of_the_largest_mcp_servers",
    "An MCP or webhook URL": "test_a_page_of_the_largest_mcp_servers",
    "A project's webhooks": REPLY,
    "An agent": "test_pages_of_the_largest_agents_and_their_versions",
    "A user's notes": USER,
    "A schedule's content": USER,
    "Model requests and tool calls under way in a turn": "test_mcp_replies_of_almost_4_mib",
    "A command's output": "test_commands_that_print_16_mib",
    "A file for the file tools": "test_reads_of_16_mib",
    "A command's output as deltas": "test_commands_that_print_16_mib",
    "A tool result, unless the client gave it": "test_ten_servers_give_dense_results",
    "An image for the model": "test_reads_of_large_images",
    "A progressive JPEG for the model": "test_reads_of_large_images",
    "An image, as it is sent": "test_reads_of_large_images",
    "A PDF for the model": "test_a_message_with_20_of_the_largest_pdfs",
    "A prompt's images and PDFs": "test_sub_agents_whose_prompts_are_full_of_images",
    "Tools in a request": "test_ten_servers_list_the_largest_tools",
    "An MCP server's instructions; files in one result": "test_ten_servers_give_long_instructions_and_many_files",
    "An MCP server's connection; a call; a reply": "test_ten_servers_give_dense_results",
    "The tools of a session's MCP servers": "test_ten_servers_list_the_largest_tools",
    "A model's reply": REPLY,
    "The arguments of a reply's calls": "test_the_largest_session_waits_on_the_largest_arguments",
    "A model's reply, in time": "test_a_reply_that_outlasts_its_invocation_fails_the_turn_before_the_timeout",
    "A typed answer": "test_a_typed_answer_of_dense_json",
    "A delivered file": FILES,
    "Delivered files in a turn": FILES,
    "Files in outputs/": WORKSPACE,
    "Files, folders and links in a workspace": WORKSPACE,
    "A sandbox's connections at once": DOWNLOADS,
    "Requests under way over plain HTTP, to a host with a credential, or by web_fetch": DOWNLOADS,
    "web_fetch": FETCHES,
    "HTML that web_fetch converts": FETCHES,
}
"""By a row's first cell, a test that holds it to a function's memory and time."""

NOT_A_SIZE = {
    "max_running_turns": "test_a_cap_of_three_accepts_three_of_32_sessions",
    "writes_per_minute": "test_the_rate_is_counted_per_key_and_operation_and_spares_reads",
    "max_open_streams": "test_open_streams_are_capped_per_project",
    "monthly_token_limit": "test_a_monthly_token_limit_stops_new_turns",
    "monthly_token_limit_per_user": "test_a_users_cap_ends_their_turn_and_refuses_the_next_but_nobody_elses",
    "retention_days": "test_retention_and_the_users_cap_are_settings_of_a_project",
    "allowed_models": "test_a_project_can_be_limited_to_some_models",
    "outbound_allow": "test_a_listed_name_that_resolves_to_a_private_address_is_not_dialled",
    "allow_hosts": "test_a_listed_host_is_reached_over_http_and_https",
    "disabled": "test_a_disabled_project_is_refused_and_keeps_its_data",
    "A command's time": "test_a_command_is_stopped_at_its_timeout_and_keeps_its_output",
    "Sub-agents": "test_nesting_ends_at_the_third_level",
    "Connections": "test_more_idle_connections_than_files_may_be_open_shut_nobody_out",
    "A request that is arriving": "test_a_request_that_stops_arriving_is_ended_and_leaves_nothing",
    "A reply that is not being read": "test_a_reader_that_takes_nothing_keeps_its_permit_until_it_is_dropped",
    # No test waits out its 75 s.
    "Time between a connection's requests": "test_more_idle_connections_than_files_may_be_open_shut_nobody_out",
    # No test waits out its 300 s.
    "setup": "test_a_failed_setup_is_a_warning_and_the_model_gets_the_end_of_its_output",
}
"""The same for rows that bound no request's size, with a test of their behaviour."""

CLAIMS = MEASURED | NOT_A_SIZE


def rows(page):
    """The first cell of each row below a table's head, without its links and backticks."""
    bodies = re.findall(r"^\|[-|: ]+\n((?:\|.*\n)+)", page, re.MULTILINE)
    cells = (line.split("|")[1].strip() for body in bodies for line in body.splitlines())
    return [re.sub(r"\]\([^)]*\)|[\[`]", "", cell) for cell in cells]


def test_every_limit_is_claimed_and_every_claim_has_its_limit():
    assert sorted(rows((ROOT / "docs/limits.md").read_text())) == sorted(CLAIMS)


def test_the_tests_that_claim_them_exist():
    sources = "".join(file.read_text() for file in (ROOT / "tests").glob("*/test_*.py"))
    assert [name for name in CLAIMS.values() if f"\ndef {name}(" not in sources] == []
