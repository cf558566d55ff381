# Records mgcv's fits of some smooth terms, by REML, on a small simulated table.
# Run in this folder: Rscript smooths.R
suppressMessages({ library(mgcv); library(jsonlite) })
set.seed(2)

n <- 360
rows <- data.frame(
  x = round(runif(n, 2000, 2020), 2), z = round(rgamma(n, 6), 2), w = round(rnorm(n, 1), 2),
  f = factor(sample(c("a", "b", "c"), n, TRUE)), g = factor(sample(12, n, TRUE))
)
u <- (rows$x - 2000) / 20
noise <- function() rnorm(12, 0, 0.5)[rows$g] + rnorm(n, 0, 0.4)
wave <- sin(2 * pi * u)
rows$of_x <- round(wave + 0.6 * sin(6 * pi * u) + noise(), 2)
rows$of_f <- round(ifelse(rows$f == "a", wave, ifelse(rows$f == "b", 1 + u, 4 * u^2)) + noise(), 2)
rows$of_w <- round(rows$w * (1 + wave) + noise(), 2)
rows$of_z <- round(wave * cos(rows$z / 2) + u + noise(), 2)
rows$count <- rpois(n, exp(1 + ifelse(rows$f == "a", wave, u) + rnorm(12, 0, 0.3)[rows$g]))
write.csv(rows, "smooths.csv", row.names = FALSE, quote = FALSE)

formulas <- c(
  "of_x ~ s(x, k = 3)", "of_x ~ s(x, k = 5)", "of_x ~ s(x, k = 20)",
  "of_f ~ f + s(x, by = f)", "of_f ~ f + s(x, by = f, k = 5)", "of_w ~ s(x, by = w)",
  "of_z ~ te(x, z, k = 5)", "of_z ~ te(x, z, k = c(6, 8))", "of_z ~ s(x) + s(z) + ti(x, z, k = 7)",
  "count ~ f + s(x, by = f)"
)
recorded <- function(text) {
  family <- if (startsWith(text, "count")) poisson() else gaussian()
  fit <- gam(as.formula(paste(text, '+ s(g, bs = "re")')), family, rows, method = "REML")
  found <- predict(fit, rows[1:60, ], se.fit = TRUE)
  toJSON(list(formula = unbox(text), mean = c(found$fit), se = c(found$se.fit)), digits = 3)
}
lines <- vapply(formulas, recorded, "")
writeLines(c("[", paste0(lines, c(rep(",", length(lines) - 1), "")), "]"), "smooths.json")
