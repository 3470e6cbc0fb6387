package kernels

import (
	"math"
	"testing"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/model/lm"
)

// expect evaluates f at x, and compares its value and slope.
func expect(t *testing.T, d *device.Device, x, value, slope float64, f func(x *Node) *Node) {
	t.Helper()
	call := d.Programs(device.Kernels{}).Call("f")
	input := call.Read(device.Upload(d, []float32{float32(x)}).Once())
	got := device.Take[float32](call.Eval(func(*Graph) *Node {
		x := input.Node
		y := f(x)
		return Concatenate([]*Node{y, Gradient(ReduceAllSum(y), x)[0]}, 0)
	}))
	for i, want := range []float64{value, slope} {
		if !(math.Abs(float64(got[i])-want) <= 1e-5*max(1, math.Abs(want))) {
			t.Errorf("at %g the value and slope are %v, want [%g %g]", x, got, value, slope)
		}
	}
}

func openCPU(t *testing.T) *device.Device {
	t.Helper()
	d, err := device.Open(t.Context(), plugin.CPU)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.Close)
	return d
}

// lossOf is the loss as a function of the log-probability, with the old and the reference at 0.
func lossOf(o lm.Objective, advantage float32) func(*Node) *Node {
	return func(x *Node) *Node {
		g, zero := x.Graph(), ZerosLike(x)
		advantages := Const(g, []float32{advantage})
		targets := Targets{LogProbs: x, Entropy: zero, OldLogProbs: zero, ReferenceLogProbs: zero, Advantages: advantages}
		return Loss(targets, o, Const(g, Coefficients(o))).Total
	}
}

func TestEachClipStopsTheGradientWhereItsFormulaSays(t *testing.T) {
	d := openCPU(t)
	plain := lm.Objective{ClipLow: 0.2, ClipHigh: 0.28}
	negative, dual, onPolicy := plain, plain, plain
	negative.ClipNegative, dual.DualClip, onPolicy.OnPolicy = 0.5, 3, true
	for _, c := range []struct {
		o                            lm.Objective
		advantage                    float32
		ratio, wantLoss, wantedSlope float64
	}{
		{plain, 2, 1, -2, -2},
		{plain, 2, 1.27, -2.54, -2.54},
		{plain, 2, 1.29, -2.56, 0},
		{plain, 2, 0.1, -0.2, -0.2},
		{plain, -2, 0.81, 1.62, 1.62},
		{plain, -2, 0.79, 1.6, 0},
		{plain, -2, 1000, 2000, 2000},
		{plain, -1, math.Exp(60), math.Exp(20), 0},
		{negative, -2, 0.51, 1.02, 1.02},
		{negative, -2, 0.49, 1, 0},
		{negative, 2, 0.49, -0.98, -0.98},
		{dual, -2, 2.99, 5.98, 5.98},
		{dual, -2, 3.01, 6, 0},
		{dual, 2, 3.01, -2.56, 0},
		{onPolicy, -2, 5, 2, 2},
		{lm.Objective{OnPolicy: true}, 2, 5, -2, -2},
	} {
		expect(t, d, math.Log(c.ratio), c.wantLoss, c.wantedSlope, lossOf(c.o, c.advantage))
	}
}

func TestKLEstimators(t *testing.T) {
	d := openCPU(t)
	for _, c := range []struct {
		estimator       lm.KLEstimator
		x, value, slope float64
	}{
		{lm.K1, -0.5, -0.5, 1},
		{lm.Abs, -0.5, 0.5, -1},
		{lm.Abs, 0, 0, 0},
		{lm.K2, -0.5, 0.125, -0.5},
		{lm.K3, -0.5, math.Exp(0.5) - 1.5, 1 - math.Exp(0.5)},
		{lm.K3, -100, 10, 0},
		{lm.K3 + "+", -0.5, math.Exp(0.5) - 1.5, -0.5},
		{lm.K1 + "+", 2, 2, 2},
	} {
		expect(t, d, c.x, c.value/2, c.slope/2, lossOf(lm.Objective{KL: 0.5, KLEstimator: c.estimator}, 0))
	}
}

func TestValueLossStopsPastTheClipOnlyTowardsTheReturn(t *testing.T) {
	d := openCPU(t)
	loss := func(x *Node) *Node { return ValueLoss(x, ZerosLike(x), OnesLike(x), Const(x.Graph(), float32(0.5))) }
	expect(t, d, 0.4, 0.18, -0.6, loss)
	expect(t, d, 0.8, 0.125, 0, loss)
	expect(t, d, -1, 2, -2, loss)
}
