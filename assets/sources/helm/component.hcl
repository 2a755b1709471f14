description = "Any Helm chart, installed as a real release."
