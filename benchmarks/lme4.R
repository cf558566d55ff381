# lme4, for contenders.py. Prints three lines: the times, the peak memory and each task's weights.
suppressMessages(library(lme4))
given <- commandArgs(trailingOnly = TRUE)
features <- paste0("x", seq_len(as.integer(given[2])))
values <- readBin(given[1], "double", file.size(given[1]) / 8)
rows <- as.data.frame(matrix(values, ncol = length(features) + 2, byrow = TRUE))
names(rows) <- c("task", "y", features)
rows$task <- factor(rows$task)
slopes <- paste(features, collapse = " + ")

# The settings are those that lme4's own advice on speed gives: no derivatives for the convergence
# check, and for other targets nAGQ = 0. There the effects are independent, as in GPBoost.
fit <- function() {
  if (given[3] != "gaussian") {
    glmer(as.formula(sprintf("y ~ %s + (%s || task)", slopes, slopes)), rows, given[3], nAGQ = 0,
          control = glmerControl(optimizer = "nloptwrap", calc.derivs = FALSE))
  } else {
    lmer(as.formula(sprintf("y ~ %s + (%s | task)", slopes, slopes)), rows, REML = FALSE,
         control = lmerControl(calc.derivs = FALSE, check.nobs.vs.nRE = "ignore"))
  }
}

times <- c()
while (length(times) <= as.numeric(given[4]) && sum(times) < as.numeric(given[5])) {
  times <- c(times, system.time(model <- fit())[["elapsed"]])
  file.create(given[6])
}
status <- if (file.exists("/proc/self/status")) readLines("/proc/self/status") else "VmHWM: NaN kB"
peak <- 1024 * as.numeric(gsub("VmHWM:|kB", "", grep("VmHWM", status, value = TRUE)))
weights <- as.matrix(coef(model)$task)[, c("(Intercept)", features)]
for (line in list(times, peak, t(weights))) cat(sprintf("%.12g", line), "\n")
