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
  library(splines)
})

fitted_model <- function(case, d) {
  bars <- case$bars
  if (!is.null(case$slope)) bars <- sub(case$slope, "slope", bars, fixed = TRUE)
  formula <- as.formula(paste("y ~ 0 + Q", if (nzchar(bars)) "+", bars))
  if (case$likelihood == "gaussian" && !nzchar(bars)) return(lm(formula, d))
  if (case$likelihood == "gaussian") {
    # The intercept's column of Q has no spread, which is no fault.
    return(lmer(formula, d, weights = w, control = lmerControl(check.scaleX = "ignore")))
  }
  if (case$likelihood == "negative-binomial") return(glmmTMB(formula, d, family = nbinom2))
  family <- if (case$likelihood == "logistic") binomial else poisson
  if (!bars %in% c("(1 | g)", "(1 | g:unit)")) return(glmmTMB(formula, d, family = family))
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
  labels <- intersect(names(d), c("g", "unit", "item"))
  d[labels] <- lapply(d[labels], factor)
  fit <- fitted_model(case, d)
  is_lm <- inherits(fit, "lm")

  part <- function(x) if (inherits(fit, "glmmTMB")) x$cond else x
  error <- sqrt(diag(back %*% as.matrix(part(vcov(fit))) %*% t(back)))
  df <- rep(1e6, ncol(X))
  freedom <- function(l) if (is_lm) df.residual(fit) else contest1D(fit, l)$df
  if (case$likelihood == "gaussian") df <- apply(back / error, 1, freedom)
  stopifnot(is.finite(error), is.finite(df))
  components <- if (is_lm) list() else part(VarCorr(fit))
  least <- min(Inf, unlist(lapply(components, function(x) eigen(x)$values)))
  estimates <- if (is_lm) coef(fit) else part(fixef(fit))
  list(
    term = colnames(X), estimate = c(back %*% estimates), error = error, df = df,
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
