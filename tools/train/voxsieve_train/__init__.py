"""The workstation's tools: training, bulk enrolment and evaluation."""
