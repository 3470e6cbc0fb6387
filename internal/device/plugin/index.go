package plugin

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/gomlx/go-xla/installer"
)

const lookupTimeout = 2 * time.Minute

// projectInfo is a variable so that tests can stand in for the package index.
var projectInfo = installer.GetPipInfo

// locate asks the package index where the wheel is. The pinned checksum, not the index, vouches for it.
func (w wheel) locate(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var info *installer.PipPackageInfo
	done := make(chan error, 1)
	go func() { // GetPipInfo cannot be cancelled, only left behind.
		var err error
		info, err = projectInfo(w.Project)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-done:
		if err != nil {
			return "", err
		}
	}
	for _, release := range info.Releases[w.Version] {
		if release.Filename == w.File {
			return absolute(release.URL, w.Project)
		}
	}
	return "", fmt.Errorf("the package index does not list %s", w.File)
}

// absolute resolves a link against the project's page, since mirrors give relative ones.
// GetPipInfo tells that page's address only in an error; a name with a newline gets one with no request.
func absolute(link, project string) (string, error) {
	_, err := installer.GetPipInfo("\n")
	malformed, ok := errors.AsType[*url.Error](err)
	if !ok {
		return "", fmt.Errorf("cannot resolve the package index's link %s", link)
	}
	page, err := url.Parse(strings.Replace(malformed.URL, "\n", project, 1))
	if err != nil {
		return "", err
	}
	target, err := page.Parse(link)
	if err != nil {
		return "", err
	}
	return target.String(), nil
}
