# R's fits for beside_r.py. Each NAME.json and NAME.csv in the folder gets a NAME.answer.
#
#     Rscript benchmarks/beside_r.R FOLDER
#
# R's optimisers stumble on uncentred columns. So they get the same model on orthonormal columns,
# with a standardised varying slope, and the estimates are mapped back.
suppressMessages({
  library(lmerTest)
  library(glmmTMB)
  library(jsonlite)
})

fitted_model <- function(case, d) {
  bars <- if (is.null(case$slope)) "(1 | g)" else "(slope | g)"
  formula <- as.formula(paste("y ~ 0 + Q +", bars, if (case$crossed) "+ (1 | item)"))
  if (case$likelihood == "gaussian") {
    # The intercept's column of Q has no spread, which is no fault.
    return(lmer(formula, d, weights = w, control = lmerControl(check.scaleX = "ignore")))
  }
  if (case$likelihood == "negative-binomial") return(glmmTMB(formula, d, family = nbinom2))
  family <- if (case$likelihood == "logistic") binomial else poisson
  if (case$crossed || !is.null(case$slope)) return(glmmTMB(formula, d, family = family))
  control <- glmerControl(optimizer = "bobyqa", check.scaleX = "ignore")
  glmer(formula, d, family, nAGQ = 15, control = control)
}

answer <- function(case, d) {
  X <- model.matrix(as.formula(paste("~", case$fixed)), d)
  decomposition <- qr(X, tol = 1e-10)
  stopifnot(decomposition$rank == ncol(X))
  d$Q <- qr.Q(decomposition) * sqrt(nrow(X))
  back <- solve(qr.R(decomposition), tol = 0) * sqrt(nrow(X))
  if (!is.null(case$slope)) d$slope <- c(scale(d[[case$slope]]))
  fit <- fitted_model(case, d)

  part <- function(x) if (inherits(fit, "glmmTMB")) x$cond else x
  error <- sqrt(diag(back %*% as.matrix(part(vcov(fit))) %*% t(back)))
  df <- rep(1e6, ncol(X))
  if (case$likelihood == "gaussian") df <- apply(back / error, 1, function(l) contest1D(fit, l)$df)
  stopifnot(is.finite(error), is.finite(df))
  least <- min(sapply(part(VarCorr(fit)), function(x) min(eigen(x)$values)))
  list(
    term = colnames(X), estimate = c(back %*% part(fixef(fit))), error = error, df = df,
    truth = qr.coef(decomposition, d$fixed_part), singular = least < 1e-4
  )
}

for (path in Sys.glob(file.path(commandArgs(TRUE)[1], "*.json"))) {
  target <- sub("json$", "answer", path)
  if (file.exists(target)) next
  d <- read.csv(sub("json$", "csv", path), stringsAsFactors = TRUE)
  failed <- function(condition) list(failure = conditionMessage(condition))
  found <- tryCatch(suppressMessages(answer(fromJSON(path), d)), warning = failed, error = failed)
  write_json(lapply(found, function(x) if (is.numeric(x)) I(unname(x)) else x), target, digits = NA)
}
