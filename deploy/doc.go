// Package deploy has no code. Its tests check the files that run Sediment in
// production: the chart, the unit, the packages, the image, the alerts and the dashboard.
package deploy
