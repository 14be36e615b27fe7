"""How models are judged: metrics, intervals, baselines, controls, verdicts and tables."""
