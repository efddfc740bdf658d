from typing import Annotated

from typer import Argument, Exit, Option

from fairwatch.cli import options


def verify(
    subject: Annotated[
        str,
        Argument(
            metavar="SIGNATURE|EVIDENCE_FILE",
            help="Any of the round's transactions, or its evidence; - reads standard input.",
        ),
    ],
    config: options.Config = None,
    profile: options.Profile = None,
    description: options.Description = None,
    idl: options.Idl = None,
    program: options.Program = None,
    assume_layout: options.AssumeLayout = False,
    as_json: options.Json = False,
    rpc: options.RpcUrls = None,
    rpc_rate: options.RpcRate = None,
    max_transactions: Annotated[
        int,
        Option(
            "--max-transactions",
            metavar="N",
            min=1,
            max=10_000,
            help="Read at most this many in search of the round. Default: 400.",
        ),
    ] = 400,
) -> None:
    """Explain one round step by step.

    An evidence file needs nothing else; --rpc also confirms its transactions on the chain.
    A signature, or an explorer's link to one, needs --rpc. With no IDL or configuration, the
    casino is found as `init` finds it.
    """
    from fairwatch.chain.keys import is_signature
    from fairwatch.cli import verifying
    from fairwatch.cli.round_report import print_verification
    from fairwatch.config import load_settings

    settings = load_settings(
        config,
        profile=profile,
        description=description,
        idl=idl,
        program=program,
        assume_layout=assume_layout,
        rpc=rpc,
        rpc_rate=rpc_rate,
    )
    if is_signature(subject.strip()) or (subject.startswith("http") and "/tx/" in subject):
        from fairwatch.init.sampling import parse_reference

        verification = verifying.verify_signature(
            parse_reference(subject),
            settings,
            max_transactions,
            configured=verifying.is_configured(settings, config),
        )
    else:
        verification = verifying.verify_file(
            subject,
            settings,
            own_terms=config is not None or description is not None,
            own_layouts=config is not None or idl is not None,
            on_chain=bool(rpc),
        )
    print_verification(verification, as_json=as_json)
    raise Exit(verification.exit_status())
