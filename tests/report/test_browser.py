"""Each kind of report, with many classes and long names. A comparison's is with its own tests."""

from hyperderm.metrics.evaluation import evaluate
from hyperderm.report import write_report, write_site_report
from hyperderm.taxonomy.tree import dermoscopy
from report.fabricated import (
    as_a_real_server_has_it,
    fabricate,
    random_answers,
    tree_of,
    untrained_model,
)
from report.looking import PHONE, check_page
from support import tiny

SITES = [
    "<script>document.title='run'</script>",
    "Universitätsklinik_für_Dermatologie_und_Venerologie_Ambulanz_Nord",
    *(f"The teaching hospital of district {n}" for n in range(5)),
]


def test_a_simulation_of_114_classes(chromium, tmp_path):
    run = fabricate(tmp_path, tree_of(114), SITES, images=600, rounds=40)
    write_report(run)
    check_page(chromium, run.report, tmp_path)
    assert "The costliest confusions" in run.report.read_text()


def test_a_real_federation_of_50_sites(chromium, tmp_path):
    sites = [*SITES, *(f"clinic {n}" for n in range(43))]
    run = as_a_real_server_has_it(fabricate(tmp_path, tree_of(12), sites))
    write_report(run)
    check_page(chromium, run.report, tmp_path)


def test_a_sites_own_report(chromium, tmp_path):
    model = untrained_model(tree_of(30), tiny())
    found = evaluate(model.card, *random_answers(model.card.taxonomy, ["here"], 300))
    write_site_report(tmp_path, model, found, unscored=3)
    check_page(chromium, tmp_path / "report.html", tmp_path, opens_with_table=False)


def test_with_seven_classes_a_phone_shows_every_figure_whole(chromium, tmp_path):
    tree = dermoscopy().keep(["nv", "bkl", "df", "vasc", "mel", "akiec", "bcc"])
    run = fabricate(tmp_path, tree, SITES[:2], rounds=40)
    write_report(run)
    page = chromium.new_page(viewport={"width": PHONE, "height": 800}, offline=True)
    page.goto(run.report.as_uri())
    hidden = page.locator(".tiles").evaluate_all(
        "all => all.map(e => e.scrollWidth - e.clientWidth)"
    )
    assert hidden == [0] * 6
    assert page.locator("tbody th").first.inner_text().startswith(SITES[0])
    page.close()
