None of the papers sets its benchmark beside the others'. Here we put three questions to each study
whose outcomes can answer them. Models, data and yardsticks differ, so compare within a study, and
only the pattern between them. Each study's departures apply.
