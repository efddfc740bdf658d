"""Reports from transactions or from a database, with no child process."""

from fairwatch.engine.offline import OfflineAudit
from fairwatch.reports.compiler import Compiler, compile_offline
from fairwatch.reports.statement import Period, Source
from fairwatch.store.periods import PeriodScan
from tests.support import data

DAY = 86_400
MARCH_1 = 1_772_323_200


def statement_of(transactions, casino=None, first=None, last=None, **options):
    offline = OfflineAudit(casino or data.casino())
    for transaction in transactions:
        offline.add(offline.casino.reader.transaction(data.parsed(transaction)))
    compiler = Compiler(offline.casino, Period.between(first, last), **options)
    compile_offline(compiler, offline, offline.close())
    return compiler.finish(Source("files"))


def of_files(*arguments, **options):
    return statement_of(*arguments, **options).to_json()


def of_store(database, casino=None, first=None, last=None):
    compiler = Compiler(casino or data.casino(), Period.between(first, last))
    scan = PeriodScan(database, compiler)
    for _ in scan:
        pass
    return compiler.finish(scan.source()).to_json()


def agreed(report):
    """What every source must give alike."""
    return {name: report[name] for name in ("rounds", "money", "harm", "digest", "assurance")}


def lacks(report):
    return {each["key"].removeprefix("lacks.") for each in report["scope"]["lacks"]}


def timed(transactions, times):
    return [each | {"blockTime": time} for each, time in zip(transactions, times, strict=True)]
