# Usage: Rscript peer.R DIRECTORY TYPE LEVELS [GROUP...]
# Fits train.csv, whose target is y, and prints quantiles or class probabilities for test.csv.
suppressMessages(library(mgcv))
arguments <- commandArgs(TRUE)
type <- arguments[2]
levels <- as.numeric(strsplit(arguments[3], ",")[[1]])
groups <- arguments[-(1:3)]
train <- read.csv(file.path(arguments[1], "train.csv"), stringsAsFactors = TRUE)
test <- read.csv(file.path(arguments[1], "test.csv"))
print_matrix <- function(values) write.table(values, row.names = FALSE, col.names = FALSE)

if (type == "seasonal") {
  frequency <- nrow(test) / 2
  fit_airline <- function(y) {
    arima(y, c(0, 1, 1), list(order = c(0, 1, 1), period = frequency), method = "ML")
  }
  plain <- fit_airline(train$y)
  logged <- fit_airline(log(train$y))
  is_logged <- AIC(logged) + 2 * sum(log(train$y[-seq_len(frequency + 1)])) < AIC(plain)
  forecast <- predict(if (is_logged) logged else plain, nrow(test))
  quantiles <- c(forecast$pred) + outer(c(forecast$se), qnorm(levels))
  print_matrix(if (is_logged) exp(quantiles) else quantiles)
  quit()
}

inputs <- setdiff(names(train), "y")
for (name in inputs) {
  if (name %in% groups || !is.numeric(train[[name]])) {
    train[[name]] <- factor(train[[name]])
    test[[name]] <- factor(test[[name]], levels(train[[name]]))
  }
}
numeric_inputs <- Filter(function(name) is.numeric(train[[name]]), inputs)
max_knots <- max(3, min(10, nrow(train) %/% (2 * max(length(numeric_inputs), 1))))

format_term <- function(name, logs_inputs) {
  if (name %in% groups) return(sprintf("s(%s, bs = 're')", name))
  values <- train[[name]]
  if (!is.numeric(values)) return(name)
  value_count <- length(unique(values))
  if (logs_inputs && min(values, test[[name]]) > 0) name <- sprintf("log(%s)", name)
  if (value_count < 4) name else sprintf("s(%s, k = %d)", name, min(max_knots, value_count - 1))
}

fit_model <- function(logs_inputs, logs_target) {
  terms <- sapply(inputs, format_term, logs_inputs)
  formula <- reformulate(terms, if (logs_target) "log(y)" else "y")
  if (type == "category") formula <- c(formula, rep(list(reformulate(terms)), max(train$y) - 1))
  family <- switch(type,
    continuous = gaussian(), binary = binomial(), count = nb(), multinom(max(train$y))
  )
  model <- gam(formula, family, train, method = "REML", select = TRUE)
  jacobian <- if (logs_target) sum(log(train$y)) else 0
  list(model = model, logs_target = logs_target, aic = AIC(model) + 2 * jacobian)
}

can_log_target <- type == "continuous" && min(train$y) > 0
choices <- expand.grid(inputs = c(FALSE, TRUE), target = unique(c(FALSE, can_log_target)))
fits <- Map(function(...) tryCatch(fit_model(...), error = function(error) list(aic = Inf)),
            choices$inputs, choices$target)
best <- fits[[which.min(sapply(fits, `[[`, "aic"))]]
model <- best$model
if (type == "category") {
  print_matrix(predict(model, test, type = "response"))
} else if (type == "binary") {
  probabilities <- c(predict(model, test, type = "response"))
  print_matrix(cbind(1 - probabilities, probabilities))
} else if (type == "count") {
  means <- c(predict(model, test, type = "response"))
  print_matrix(sapply(levels, qnbinom, size = model$family$getTheta(TRUE), mu = means))
} else {
  latent <- predict(model, test, se.fit = TRUE)
  scales <- sqrt(c(latent$se.fit)^2 + model$sig2)
  quantiles <- c(latent$fit) + outer(scales, qt(levels, model$df.residual))
  print_matrix(if (best$logs_target) exp(quantiles) else quantiles)
}
