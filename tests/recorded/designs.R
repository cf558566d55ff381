# Records R's design matrices for the formulas in designs.txt, on a small simulated table.
# Run in this folder: Rscript designs.R
#
# A column is kept as its products with two fixed vectors, which keeps the record small.
suppressMessages({ library(lme4); library(splines); library(jsonlite) })
set.seed(1)

simulated <- function(n, stretch) {
  data.frame(
    y = round(rnorm(n, 5), 2), s = rpois(n, 3), n = 12 + rpois(n, 3),
    x = round(rnorm(n) * stretch, 2), z = round(runif(n, 1, 9)^stretch, 2),
    year = sample(2001:2006, n, TRUE), k = sample(c(1, 2, 10), n, TRUE),
    f = sample(c("a", "b", "c"), n, TRUE), h = sample(c("no", "yes"), n, TRUE),
    flag = runif(n) > 0.5, g = sample(paste0("g", 1:5), n, TRUE), id = sample(1:4, n, TRUE),
    item = sample(c("u", "v", "w"), n, TRUE)
  )
}
rows <- simulated(60, 1)
new_rows <- simulated(20, 2)  # many of which lie beyond the others
write.csv(rbind(cbind(rows, is_new = FALSE), cbind(new_rows, is_new = TRUE)), "designs.csv",
          row.names = FALSE, quote = FALSE)
rows <- type.convert(rows, as.is = FALSE)
attach(rows)  # for lme4 to find the column of a grouping such as factor(id)

marks <- function(columns) {
  columns <- as.matrix(columns)
  places <- seq_len(nrow(columns))
  found <- crossprod(columns, cbind(sin(places), sqrt(places)))
  setNames(lapply(seq_len(ncol(columns)), function(j) unname(found[j, ])), colnames(columns))
}
in_order_met <- function(labels) match(labels, unique(labels))

unchecked <- lmerControl(
  check.nobs.vs.nlev = "ignore", check.nobs.vs.nRE = "ignore", check.rankX = "ignore",
  check.scaleX = "ignore"
)
bars_of <- function(terms) {
  lapply(seq_along(terms$cnms), function(j) {
    names <- terms$cnms[[j]]
    Zt <- as.matrix(terms$Ztlist[[j]])
    columns <- t(rowsum(Zt, rep_len(seq_along(names), nrow(Zt))))
    colnames(columns) <- names
    levels <- terms$flist[[attr(terms$flist, "assign")[j]]]
    list(levels = marks(in_order_met(levels))[[1]], columns = marks(columns))
  })
}

recorded <- function(text) {
  formula <- as.formula(text)
  fixed <- terms(model.frame(nobars(formula), rows))
  found <- list(fixed = marks(model.matrix(fixed, rows)), bars = list())
  if (!is.null(findbars(formula))) {
    parts <- lFormula(formula, rows, control = unchecked)
    found <- list(fixed = marks(parts$X), bars = bars_of(parts$reTrms))
  }
  target <- model.response(model.frame(fixed, rows))
  if (is.matrix(target) && ncol(target) == 2) found$trials <- marks(rowSums(target))[[1]]
  if (is.factor(target)) target <- as.integer(target) - 1
  found$target <- marks(as.matrix(target)[, 1] + 0)[[1]]
  offset <- model.offset(model.frame(fixed, rows))
  if (!is.null(offset)) found$offset <- marks(offset)[[1]]
  if (grepl("\\b(ns|bs|poly)\\(", text)) {
    levels <- .getXlevels(fixed, model.frame(fixed, rows))
    frame <- suppressWarnings(model.frame(fixed, new_rows, xlev = levels))
    found$new <- marks(model.matrix(fixed, frame))
  }
  found
}

formulas <- readLines("designs.txt")
lines <- vapply(formulas, function(text) toJSON(recorded(text), digits = I(10)), "")
writeLines(c("[", paste0(lines, c(rep(",", length(lines) - 1), "")), "]"), "designs.json")
