"""What the deploy script works out before it calls SAM."""

import io
import re
import zipfile

import pytest

from deploy import image, sizing
from harness.environment import ROOT

SWEEPER = 1


def shares(unreserved, deployed=None, **chosen):
    as_text = [{name: str(value) for name, value in given.items()} for given in (deployed or {}, chosen)]
    return {name: int(value) for name, value in sizing.concurrency(unreserved, *as_text).items()}


def total(parameters, names):
    return sum(parameters.get(name, 0) for name in names)


@pytest.mark.parametrize("quota", [10, 11, 20, 50, 100, 163, 164, 400, 1000, 10_000])
def test_concurrency_fits_any_quota_and_leaves_the_api_room(quota):
    found = shares(quota)
    shared = quota - total(found, sizing.RESERVED)
    assert shared == quota or shared >= 100, "Lambda would refuse the reservation"
    assert {found[name] > 0 for name in sizing.RESERVED} == {quota >= 164}
    assert found["LiveConcurrency"] == max(found[name] for name in sizing.RESERVED)
    assert all(2 <= found[name] <= 1000 for name in sizing.QUEUED)
    assert shared - total(found, sizing.QUEUED) - SWEEPER >= (shared // 2 if quota >= 50 else 1)


@pytest.mark.parametrize("quota", [10, 164, 400, 1000, 10_000])
def test_an_update_counts_what_the_stack_has_reserved(quota):
    first = shares(quota)
    assert shares(quota - total(first, sizing.RESERVED), first) == first


def test_a_stack_without_live_turns_gets_the_shares_of_a_new_one():
    assert shares(750, {"StreamConcurrency": 200, "JobsConcurrency": 50}) == shares(1000)


@pytest.mark.parametrize("chosen", [{}, {"StreamConcurrency": 800}, {"JobsConcurrency": 90}])
def test_an_update_fits_the_quota_in_whatever_order_its_reservations_change(chosen):
    deployed = {"StreamConcurrency": 800, "JobsConcurrency": 50}
    found = shares(150, deployed, **chosen)
    assert sum(max(found[name], deployed.get(name, 0)) for name in sizing.RESERVED) == 900
    assert chosen.items() <= found.items() and found["LiveConcurrency"] > 0


def test_the_queues_share_what_a_chosen_reservation_leaves():
    found = shares(1000, LiveConcurrency=700)
    assert total(found, sizing.QUEUED) <= (1000 - total(found, sizing.RESERVED)) / 2


@pytest.mark.parametrize("quota", [10, 400, 1000])
def test_the_documented_shares_are_the_derived_ones(quota):
    found = shares(quota)
    names = ("Live", "Stream", "Jobs", "Worker", "Takeover", "Watchdog", "Webhook")
    cells = [quota, *(found[f"{name}Concurrency"] for name in names), quota - sum(found.values()) - SWEEPER]
    assert f"| {' | '.join(f'{cell:,}' for cell in cells)} |" in (ROOT / "docs/deploying.md").read_text()


def test_the_image_zip_holds_all_that_its_dockerfile_copies():
    archive = image.archive(b"guest")
    files = zipfile.ZipFile(io.BytesIO(archive))
    dockerfile = files.read("Dockerfile").decode()
    copied = {source for line in re.findall(r"(?m)^COPY (.+)", dockerfile) for source in line.split()[:-1]}
    assert copied == set(files.namelist()) - {"Dockerfile"}
    assert len(re.findall(r"(?m)^FROM ", dockerfile)) == 1
    assert files.read("myelin-guest") == b"guest"
    assert image.archive(b"guest") == archive


def test_the_model_is_told_package_names_without_versions_or_comments():
    description = image.description()
    assert {"pandas", "python-docx", "fonts-noto-cjk"} <= set(re.split("[,; ]+", description))
    assert not re.search('[#="]', description)
