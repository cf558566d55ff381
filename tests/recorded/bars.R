# Records what lmerTest and lm say of some formulas, in bars.json. Run it in this folder.
suppressMessages({library(lmerTest); library(jsonlite)})
sleep <- transform(lme4::sleepstudy, year = Days + 2000, half = ifelse(Days > 4, "late", "early"),
                   third = letters[Days %% 3 + 1])
sleep <- sleep[seq_len(nrow(sleep)) %% 7 != 0, ]  # so that it is not balanced
tables <- list(sleep = sleep, machines = as.data.frame(nlme::Machines),
               boys = as.data.frame(nlme::Oxboys), cars = mtcars[1:14, ])
cases <- list(
  c("sleep", "Reaction ~ Days + (Days || Subject)"),
  c("sleep", "Reaction ~ year + (year || Subject)"),
  c("sleep", "Reaction ~ Days + (0 + Days | Subject)"),
  c("sleep", "Reaction ~ 0 + Days + (0 + Days | Subject)"),
  c("sleep", "Reaction ~ 0 + Days + (1 | Subject)"),
  c("sleep", "Reaction ~ 0 + half:third + (1 | Subject)"),
  c("sleep", "Reaction ~ 1 + (Days || Subject)"),
  c("sleep", "Reaction ~ factor(Days) + (Days | Subject)"),
  c("sleep", "Reaction ~ poly(Days, 2) + (Days | Subject)"),
  c("sleep", "Reaction ~ half * Days + (0 + half:Days | Subject)"),
  c("sleep", "Reaction ~ Days + (1 | Subject:half) + (Days || Subject)"),
  c("machines", "score ~ 0 + Machine + (0 + Machine | Worker)"),
  c("machines", "score ~ Machine + (Machine | Worker)"),
  c("boys", "height ~ age + I(age^2) + (age | Subject) + (0 + I(age^2) | Subject)"),
  c("cars", "mpg ~ wt + factor(cyl)"),
  c("cars", "mpg ~ 0 + wt + hp"),
  c("cars", "mpg ~ 0 + factor(cyl) + wt"),
  c("cars", "mpg ~ 1")
)
found <- lapply(cases, function(case) {
  has_bar <- grepl("|", case[2], fixed = TRUE)
  model <- (if (has_bar) lmer else lm)(as.formula(case[2]), tables[[case[1]]])
  effects <- coef(summary(model))
  df <- if (has_bar) effects[, "df"] else rep(df.residual(model), nrow(effects))
  parts <- if (has_bar) as.data.frame(VarCorr(model)) else data.frame()
  list(table = case[1], formula = case[2], mean = I(unname(effects[, 1])),
       sd = I(unname(effects[, 2])), df = I(unname(df)), noise = sigma(model), components = parts)
})
writeLines(paste0("[\n", paste(sapply(found, toJSON, auto_unbox = TRUE, digits = I(6)),
                               collapse = ",\n"), "\n]"), "bars.json")
