# The workflow is in workflow/, where Snakemake's catalog looks for it. Snakemake looks for the
# default profile beside the file that it starts from, so `profiles` links to workflow/profiles.


include: "workflow/Snakefile"


rule reproduce:
    """Do what `all` does. An included file cannot name the default target."""
    default_target: True
    input:
        rules.all.input,
