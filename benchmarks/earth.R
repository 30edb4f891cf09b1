# Fits R's earth to each problem that benchmarks/mars.py wrote into the folder, and writes back seconds and predictions.
suppressMessages(library(earth))
folder <- commandArgs(trailingOnly = TRUE)[1]
problems <- read.csv(file.path(folder, "problems.csv"))
numbers <- function(i, part, rows, columns) {
  matrix(readBin(file.path(folder, paste0(i, ".", part)), "double", rows * columns), rows, byrow = TRUE)
}
invisible(earth(Volume ~ ., data = trees))  # the first call loads code
for (i in seq_len(nrow(problems))) {
  p <- problems[i, ]
  x <- numbers(i, "x", p$rows, p$inputs)
  y <- numbers(i, "y", p$rows, 1)[, 1]
  seconds <- Inf
  for (attempt in seq_len(p$repeats)) {
    start <- Sys.time()
    model <- earth(x, y, degree = p$degree, nk = p$nk, thresh = p$thresh)
    seconds <- min(seconds, as.numeric(Sys.time() - start, units = "secs"))
  }
  predictions <- predict(model, numbers(i, "test", p$test_rows, p$inputs))
  writeBin(c(seconds, as.numeric(predictions)), file.path(folder, paste0(i, ".answer")))
}
