FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=0.0.0-dev
RUN make build VERSION=$VERSION

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /usr/share/zoneinfo /usr/share/zoneinfo
COPY --from=build /src/bin/replicatord /usr/bin/replicatord
USER 65534:65534
ENTRYPOINT ["/usr/bin/replicatord"]
CMD ["run", "-c", "/etc/replicatord/replicatord.yaml"]
