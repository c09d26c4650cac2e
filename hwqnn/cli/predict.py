"""`hwqnn predict`."""

from hwqnn.cli.options import JobArgument, JsonOption, SetOption, print_json


def predict(job: JobArgument, overrides: SetOption = None, as_json: JsonOption = False) -> None:
    """Rate, bounds, forecast and price. Spends nothing."""
    from hwqnn.records.job_file import load_job
    from hwqnn.report.summary import prediction_summary
    from hwqnn.runs import predict as prediction
    from hwqnn.runs.setup import prepare

    result = prediction.predict(prepare(load_job(job, overrides)))
    if as_json:
        print_json(result.document())
    else:
        print(prediction_summary(result))
