# Tomorrow's 24 electricity prices, given forecasts of the load and of the wind.
# Data: Nord Pool, from the benchmark of Lago, Marcjasz, De Schutter and Weron (2021). The last two years are the test.
# The data folder is STACKFIT_DATA, or else `data` beside this file.
data:
  train: ${oc.env:STACKFIT_DATA,data}/nord-pool/train.csv
  test: ${oc.env:STACKFIT_DATA,data}/nord-pool/test.csv
  target: price
  forecast: {time: date, horizon: 24, known: [grid_load_forecast, wind_power_forecast]}
