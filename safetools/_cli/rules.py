"""`safetools rules`, which lists and explains the rules."""

import click

from safetools._base.policy import unknown
from safetools._base.rule_table import CHECKS, NO_KNOWN_FAILURE, REQUEST_CHECKS, RULES, Field, Rule
from safetools._cli.options import CouldNotCheck


@click.command()
@click.argument("name", required=False)
@click.option("--all", "everything", is_flag=True, help="Explain every rule, as Markdown.")
def rules(name: str | None, everything: bool) -> None:
    """List the rules, or explain one with its evidence."""
    if name is not None:
        if name not in RULES:
            raise CouldNotCheck(unknown("rule", name, RULES))
        click.echo(page(RULES[name]))
    elif everything:
        click.echo("\n\n".join(page(RULES[each]) for each in sorted(RULES)))
    else:
        for each in sorted(RULES):
            click.echo(
                f"{each:27}{_severity(RULES[each]).partition(',')[0]:9}{RULES[each].summary}"
            )


def _stops_a_request(rule: Rule) -> str:
    on_requests, in_all = (
        sum(check.rule is rule for checks in table.values() for check in checks)
        for table in (REQUEST_CHECKS, CHECKS)
    )
    if rule.severity != "error" or not on_requests or rule.name in NO_KNOWN_FAILURE:
        return "no"
    return "yes" if on_requests == in_all else "in some cases"


def _severity(rule: Rule) -> str:
    is_cured = rule.field is Field.TYPED and rule.severity == "error"
    return "warning, and error in a file of requests" if is_cured else rule.severity


def page(rule: Rule) -> str:
    facts = [
        f"Severity: {_severity(rule)}",
        f"Applies to: {rule.field.value}",
        f"Stops a request: {_stops_a_request(rule)}",
        f"Evidence: {rule.grade}",
        *(f"Source: {source}" for source in rule.sources),
    ]
    return f"### {rule.name}\n\n{rule.explanation}\n\n" + "\n".join(f"- {fact}" for fact in facts)
